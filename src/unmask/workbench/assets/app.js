// Start-up and routing. The address after "#" says which screen shows, and what it shows.
"use strict";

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
