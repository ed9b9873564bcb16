// The workbench's three screens. The address after "#" says which one shows, and what it shows.
"use strict";

const $ = (id) => document.getElementById(id);
const token = `token=${encodeURIComponent(new URLSearchParams(location.search).get("token"))}`;
const figure = (number) => number.toLocaleString("en");
const MOST_BYTES = 20 * 2 ** 20;
const PAUSE = 900; // milliseconds after a keystroke, before a language model is asked
let about;

// Requests

async function* messages(action, request, signal) {
  const response = await fetch(`api/${action}?${token}`, { method: "POST", body: JSON.stringify(request), signal });
  if (!response.ok) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.error) throw new Error(message.error);
      yield message;
    }
  }
}

async function ask(action, request) {
  let last;
  for await (last of messages(action, request));
  return last;
}

function errorBox(error, retry) {
  const text = error instanceof TypeError ? "The workbench does not answer. Is it still running?" : error.message;
  return element("p", { className: "error", role: "alert" }, text, ...(retry ? [element("button", { onclick: retry }, "Try again")] : []));
}

// A place on the page that shows the reply to its latest request. An earlier request is aborted, which stops its work.
class Output {
  constructor(id, waiting) {
    Object.assign(this, { node: $(id), waiting });
    this.node.classList.add("output");
  }

  // Stop the request, and mark what shows as out of date.
  pause() {
    this.controller?.abort();
    this.key = null;
    this.node.classList.add("stale");
  }

  clear() {
    this.pause();
    this.node.replaceChildren();
  }

  // `draw` turns a message into an element, by default the report that it holds.
  async load(action, request, draw = (message) => report(message.html)) {
    const key = JSON.stringify(request);
    if (key === this.key) return;
    this.pause();
    this.key = key;
    const { signal } = (this.controller = new AbortController());
    const [label, bar] = [element("span", {}, this.waiting), element("progress", { "aria-label": "Progress" })];
    const status = element("div", { className: "waiting", role: "status" }, label, bar);
    this.node.querySelectorAll(":scope > :is(.waiting, .error)").forEach((node) => node.remove());
    this.node.append(status);
    this.node.setAttribute("aria-busy", true);
    try {
      for await (const message of messages(action, request, signal)) {
        if (signal.aborted) return;
        if (message.progress) {
          label.textContent = `${message.progress}…`;
          message.share === null ? bar.removeAttribute("value") : (bar.value = message.share);
        } else {
          this.node.replaceChildren(draw(message), status);
          this.node.classList.remove("stale");
          this.node.dataset.stage = message.stage ?? "done";
        }
      }
    } catch (error) {
      if (signal.aborted) return;
      this.key = null;
      this.node.replaceChildren(errorBox(error, () => this.load(action, request, draw)));
    }
    if (signal.aborted) return;
    status.remove();
    this.node.setAttribute("aria-busy", false);
  }
}

// The only HTML that enters the page: a report, in which the server has escaped every user's text.
function report(html) {
  const holder = element("div", { innerHTML: html });
  setView(holder);
  return holder;
}

function setView(root) {
  root.querySelectorAll(`.switch [value="${$("expert").checked ? "expert" : "plain"}"]`).forEach((radio) => (radio.checked = true));
}

async function download(button, name, request, errors) {
  button.disabled = true;
  try {
    const href = URL.createObjectURL(new Blob([(await ask("export", request)).file]));
    element("a", { href, download: `${name}.${request.format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch (error) {
    errors.prepend(errorBox(error));
  }
  button.disabled = false;
}

// Browsing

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

// One case

const [current, second] = [new Output("current", "Asking the model…"), new Output("second", "Asking the model…")];
const [curve, found] = [new Output("curve", "Drawing the curve…"), new Output("found", "Searching…")];
const desks = new Map(); // by case, so that edits outlast a look at another screen
let desk;

class Desk {
  static MOST_UNDONE = 200;

  constructor(number, opened) {
    Object.assign(this, { about, number, opened, edits: [{}], locked: new Set(), column: null });
    this.editor = EDITORS[about.kind](opened.content, this);
  }

  get request() {
    return { case: this.number, edit: this.edits.at(-1) };
  }

  ask(action, request) {
    return ask(action, { ...this.request, ...request });
  }

  // Keystrokes in one `source` control make one step to undo.
  change(change, source) {
    const edit = this.editor.merge(this.edits.at(-1), change);
    if (source && source === this.source && source.tagName !== "SELECT") this.edits.pop();
    this.edits.push(edit);
    if (this.edits.length > Desk.MOST_UNDONE) this.edits.splice(1, 1);
    this.refresh(source);
  }

  undo() {
    if (this.edits.length > 1) this.edits.pop();
    this.refresh();
  }

  reset() {
    this.edits.push({});
    this.refresh();
  }

  toggleLock(name) {
    return !this.locked.delete(name) && !!this.locked.add(name);
  }

  showCurve(column) {
    this.column = this.column === column ? null : column;
    this.load();
    $("curve").scrollIntoView({ block: "nearest" });
  }

  refresh(source) {
    this.source = source;
    this.editor.show(this.request.edit, source);
    this.edited = Object.keys(this.request.edit).length > 0;
    [$("undo").disabled, $("reset").disabled] = [this.edits.length < 2, !this.edited];
    [$("apply"), $("edit-error"), $("python")].forEach((node) => node.replaceChildren());
    [current, curve].forEach((output) => output.pause());
    found.clear();
    clearTimeout(this.timer);
    source && about.kind === "retrieval" ? (this.timer = setTimeout(() => this.load(), PAUSE)) : this.load();
  }

  load() {
    if (desk !== this) return;
    const [beside, other] = [$("beside").value, $("other").value.trim()];
    const [title, request] = {
      original: ["The original", this.edited && { case: this.number }],
      case: [`Case ${other}`, other && { named: other }],
      challenger: ["The challenger, on the same input", { ...this.request, challenger: true }],
    }[beside];
    $("current-title").textContent = this.edited ? "With your changes" : "As it is";
    $("second-title").textContent = title;
    [$("second-card").hidden, $("other-label").hidden, $("curve").hidden] = [!request, beside !== "case", !this.column];
    current.load("explain", { ...this.request, typing: about.kind === "text" && !!this.source }, (message) => {
      $("python").textContent = message.python ?? "";
      if (!this.edited && message.stage === "done") this.original = message.html;
      return report(message.html);
    });
    if (request && beside === "original" && this.original) this.showOriginal();
    else request ? second.load("explain", request) : second.clear();
    this.column ? curve.load("curve", { ...this.request, column: this.column }) : curve.clear();
  }

  showOriginal() {
    if (second.key === this.original) return;
    second.clear();
    second.key = this.original;
    second.node.append(report(this.original));
    second.node.classList.remove("stale");
  }

  search() {
    const ends = [$("low"), $("high")].map((input) => (input.value === "" ? null : input.valueAsNumber));
    const target = about.task === "regression" ? ends : (about.classes[$("wanted").selectedIndex - 1] ?? null);
    found.load("counterfactuals", { ...this.request, target, locked: [...this.locked] }, ({ html, edits }) => {
      const button = (edit, at) => edit && element("button", { onclick: () => (this.change(edit), $("undo").focus()) }, `Apply option ${at + 1}`);
      $("apply").replaceChildren(...edits.map(button).filter(Boolean));
      return report(html);
    });
  }

  async replaceWith(input) {
    try {
      if (input.size > MOST_BYTES) throw new Error(`That file is over ${MOST_BYTES >> 20} MB, the limit for an upload.`);
      const { read, readFile } = this.editor;
      this.change(await (readFile ? readFile(input) : read(input instanceof Blob ? await input.text() : input)));
    } catch (error) {
      $("edit-error").replaceChildren(errorBox(error));
    }
  }
}

async function showCase(number) {
  [current, second, curve, found].forEach((output) => output.clear());
  const address = location.hash;
  $("case").hidden = true; // until it is open, the controls belong to another case or to none
  const next = desks.get(number) ?? new Desk(number, await ask("case", { case: number }));
  if (location.hash !== address) return;
  $("case").hidden = false;
  if (desk?.edits.length === 1) desks.delete(desk.number);
  desks.set(number, (desk = next));
  $("case-name").textContent = `Case ${desk.opened.name}`;
  $("case-label").textContent = desk.opened.label === null ? "" : `Labelled ${desk.opened.label}`;
  $("editor").replaceChildren(desk.editor.node);
  $("replace").hidden = !(desk.editor.read || desk.editor.readFile);
  $("pasted").hidden = $("use-pasted").hidden = !desk.editor.read;
  desk.refresh();
}

function setUpCase() {
  const choices = { original: "the original", case: "another case", ...(about.challenger && { challenger: "the challenger" }) };
  $("beside").append(...Object.entries(choices).map(([value, text]) => element("option", { value }, text)));
  $("wanted").append(...["any other answer", ...about.classes].map((name) => element("option", {}, String(name))));
  $("wanted-label").hidden = about.classes.length < 3;
  $("wanted-range").hidden = about.task !== "regression";
  $("search-card").hidden = !about.task;
  $("beside").onchange = $("other").oninput = () => desk.load();
  $("undo").onclick = () => desk.undo();
  $("reset").onclick = () => desk.reset();
  $("find").onclick = () => desk.search();
  $("use-pasted").onclick = () => desk.replaceWith($("pasted").value);
  $("upload").onchange = async ({ target }) => target.files[0] && (await desk.replaceWith(target.files[0]), (target.value = ""));
  document.onpaste = ({ clipboardData: { files } }) => files[0] && !$("case").hidden && desk.editor.readFile && desk.replaceWith(files[0]);
  for (const format of ["html", "json"]) {
    $(`save-${format}`).onclick = ({ target }) => download(target, `case-${desk.number}`, { ...desk.request, format }, $("edit-error"));
    $(`save-review-${format}`).onclick = ({ target }) => download(target, "review", { review: true, format }, $("review"));
  }
}

// The overview

const review = new Output("review", "Reviewing the model…");

function reviewWithLinks({ html, links }) {
  const address = ({ subset, text }) => `#/?${new URLSearchParams({ subset, title: text })}`;
  const entries = links.filter(({ group }) => group).flatMap((link, at, listed) => {
    const anchor = element("a", { href: address(link) }, `${link.text} (${figure(link.size)})`);
    return link.group === listed[at - 1]?.group ? [anchor] : [element("h2", {}, link.group), anchor];
  });
  $("links").replaceChildren(element("span", { className: "soft" }, "Open the cases"), ...entries);
  $("links").hidden = !entries.length;
  const holder = report(html);
  const lead = (node, href) => node?.replaceChildren(element("a", { href }, ...node.childNodes));
  const sorted = new Map(about.columns.filter(([key]) => /^\d/.test(key)).map(([key, name]) => [name, `#/?sort=${key}&descending=1`]));
  for (const chart of holder.querySelectorAll("section:is(.bars, .table)")) {
    const rows = [...chart.querySelectorAll(".item, tbody tr")];
    const drawn = links.filter(({ place }) => place && chart.querySelector("h2")?.textContent.includes(place[0]));
    for (const link of drawn) lead(rows[link.place[1]]?.children[link.place[2]], address(link));
    for (const name of drawn.length ? [] : chart.querySelectorAll(".name > bdi:first-child, tbody th")) {
      if (sorted.has(name.textContent)) lead(name, sorted.get(name.textContent));
    }
  }
  holder.querySelectorAll(".contents li > b").forEach((name) => {
    const chapter = [...holder.querySelectorAll(".chapter")].find((node) => node.firstElementChild.textContent.endsWith(name.textContent));
    const onclick = (event) => (event.preventDefault(), chapter.scrollIntoView());
    if (chapter) name.replaceWith(element("a", { href: "#/overview", onclick }, name.textContent));
  });
  return holder;
}

// Screens

async function route() {
  const [path, parameters] = location.hash.slice(1).split("?");
  const number = /^\/case\/(\d+)$/.exec(path)?.[1];
  const screen = number ? "case" : path === "/overview" ? "overview" : "browse";
  const arrives = $(screen).hidden;
  for (const id of ["browse", "case", "overview"]) $(id).hidden = id !== screen;
  for (const id of ["browse", "overview"]) $(`to-${id}`).setAttribute("aria-current", (id === "overview") === (screen === "overview"));
  $("start").replaceChildren();
  const others = { browse: [list], case: [current, second, curve, found], overview: [review] };
  for (const [id, outputs] of Object.entries(others)) {
    if (id !== screen) outputs.filter((output) => output.node.ariaBusy === "true").forEach((output) => output.pause());
  }
  try {
    if (screen === "case") await showCase(Number(number));
    else if (screen === "overview") review.load("overview", {}, reviewWithLinks);
    else showBrowse(new URLSearchParams(parameters));
    if (arrives) $(screen).querySelector("h1").focus();
  } catch (error) {
    $(screen).hidden = true;
    $("start").replaceChildren(errorBox(error, route));
  }
}

async function start() {
  try {
    about = await ask("about", {});
  } catch (error) {
    return $("start").replaceChildren(errorBox(error, start));
  }
  $("model").textContent = about.model;
  $("to-overview").hidden = !about.labelled;
  $("expert").onchange = () => setView(document);
  setUpBrowse();
  setUpCase();
  window.onhashchange = route;
  route();
}

start();
