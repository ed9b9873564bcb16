// Requests to the server, and the places on the page that show its replies.
"use strict";

const $ = (id) => document.getElementById(id);
const token = `token=${encodeURIComponent(new URLSearchParams(location.search).get("token"))}`;
const figure = (number) => number.toLocaleString("en");
let about; // what the server says of the model and its cases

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
