// The screen of the review, with links to its cases.
"use strict";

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
