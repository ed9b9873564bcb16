// The screen of one case: its edits, and their explanations.
"use strict";

const MOST_BYTES = 20 * 2 ** 20;
const PAUSE = 900; // milliseconds after a keystroke, before a language model is asked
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
