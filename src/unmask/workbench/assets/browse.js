// The screen that lists the cases.
"use strict";

const list = new Output("list", "Loading the cases…");
let query = new URLSearchParams();

function go(changes, replace = false) {
  const next = new URLSearchParams(query);
  for (const [name, value] of Object.entries({ page: null, ...changes })) value ? next.set(name, value) : next.delete(name);
  location[replace ? "replace" : "assign"](`#/?${next}`);
}

function caseTable(page, offset) {
  const names = new Map(about.columns);
  const pages = Math.max(1, Math.ceil(page.total / about.page));
  $("count").textContent = page.rows.length ? `${figure(offset + 1)} to ${figure(offset + page.rows.length)} of ${figure(page.total)}` : "";
  Object.assign($("page"), { max: pages, value: offset / about.page + 1 });
  [$("previous").disabled, $("next").disabled] = [!offset, offset + about.page >= page.total];
  if (!page.rows.length) return element("p", { className: "state" }, "No case matches. ", element("a", { href: "#/" }, "Show all cases"));

  const heading = (key) => {
    const [sorted, descending] = [query.get("sort") === key, query.has("descending")];
    const button = element("button", { id: `sort-${key}`, onclick: () => go({ sort: key, descending: sorted && !descending }) }, names.get(key));
    return element("th", { scope: "col", "aria-sort": sorted ? (descending ? "descending" : "ascending") : "none" }, button);
  };
  const row = ({ case: number, name, cells }) => {
    const thumbnail = about.kind === "image" ? [element("img", { src: `thumbnails/${number}?${token}`, alt: "", loading: "lazy" })] : [];
    const link = element("a", { href: `#/case/${number}` }, ...thumbnail, name);
    const cell = (text, at) => element("td", { dir: "auto", className: page.keys[at] === "error" && text === "wrong" ? "wrong" : "" }, text);
    return element("tr", { onclick: (event) => event.target.closest("a") || link.click() }, element("th", { scope: "row" }, link), ...cells.map(cell));
  };
  const head = element("thead", {}, element("tr", {}, element("th", { scope: "col" }, "Case"), ...page.keys.map(heading)));
  const focused = $("list").contains(document.activeElement) && document.activeElement.id;
  if (focused) queueMicrotask(() => $(focused)?.focus());
  return element("div", { className: "scroll" }, element("table", { className: "cases" }, head, element("tbody", {}, ...page.rows.map(row))));
}

function showBrowse(parameters) {
  query = parameters;
  $("back").href = `#/?${query}`;
  const names = new Map(about.columns);
  const filters = [...query].filter(([name]) => name.startsWith("where-")).map(([name, value]) => ({ key: name.slice(6), value }));
  const chip = (text, changes) => element("button", { "aria-label": `Remove the filter ${text}`, onclick: () => go(changes) }, `${text} ×`);
  $("chips").replaceChildren(
    ...filters.map(({ key, value }) => chip(`${names.get(key)}: ${value}`, { [`where-${key}`]: null })),
    ...(query.has("subset") ? [chip(query.get("title") ?? "From the overview", { subset: null, title: null })] : []),
  );
  if (document.activeElement !== $("search")) $("search").value = query.get("search") ?? "";
  $("errors").checked = query.get("where-error") === "wrong";
  const offset = Math.max(0, (parseInt(query.get("page")) || 1) - 1) * about.page;
  const texts = Object.fromEntries(["search", "sort", "subset"].map((name) => [name, query.get(name) ?? ""]));
  list.load("browse", { ...texts, filters, offset, descending: query.has("descending") }, (page) => caseTable(page, offset));
}

function setUpBrowse() {
  let timer;
  $("filter-key").append(...about.columns.map(([value, name]) => element("option", { value }, name)));
  $("errors-label").hidden = !about.labelled || about.task === "regression";
  $("search").oninput = () => (clearTimeout(timer), (timer = setTimeout(() => go({ search: $("search").value }, true), 150)));
  $("errors").onchange = () => go({ "where-error": $("errors").checked && "wrong" });
  $("filter").onsubmit = (event) => (event.preventDefault(), go({ [`where-${$("filter-key").value}`]: $("filter-value").value }));
  $("page").onchange = () => go({ page: $("page").value });
  $("previous").onclick = () => go({ page: $("page").valueAsNumber - 1 });
  $("next").onclick = () => go({ page: $("page").valueAsNumber + 1 });
}
