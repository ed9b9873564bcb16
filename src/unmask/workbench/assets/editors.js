// An editor for each kind of input. Each takes the case's content and a desk, and returns its element and `show(edit)`.
// A user's text only ever enters the page through `element`, as a text node.
"use strict";

function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("aria-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...children);
  return node;
}

const wordsFor = (value) => (value === null ? "missing" : String(value));

function cellEditor(control, index, original, desk) {
  const { name, type } = control;
  const options = [...new Set([...(control.options ?? []), original, null])];
  const input = type === "choice" ? element("select") : element("input", { type: ["number", "date"].includes(type) ? type : "text" });
  const addOption = (value) => input.append(element("option", {}, wordsFor(value)));
  if (type === "choice") options.forEach(addOption);
  else Object.assign(input, { step: control.whole ? 1 : "any", placeholder: "missing" });
  input.id = `cell-${index}`;
  input.oninput = () => {
    if (input.validity.badInput) return;
    const typed = input.value === "" ? null : type === "number" ? Number(input.value) : input.value;
    desk.change({ cells: { [name]: type === "choice" ? options[input.selectedIndex] : typed } }, input);
  };
  const lock = element("button", { "aria-pressed": false, "aria-label": `Lock ${name}`, title: "Keep it as it is in the search for changes" }, "Lock");
  lock.onclick = () => lock.setAttribute("aria-pressed", desk.toggleLock(name));
  const curve = element("button", { "aria-label": `Curve of ${name}`, onclick: () => desk.showCurve(name) }, "Curve");
  const [was, far] = [element("small"), element("small", { className: "far" })];
  const row = element("div", { className: "cell" }, element("label", { htmlFor: input.id }, name), input, curve, lock, was, far);

  function distance(value) {
    if (value === null) return "";
    if (type === "choice") return !control.options.includes(value) || control.rare.includes(value) ? "Rare in the data." : "";
    if (type !== "number" || control.range[0] === null) return "";
    const [least, low, high, most] = control.range;
    if (value < least || value > most) return `Far from the data, which run from about ${least} to ${most}.`;
    return value < low || value > high ? "At the edge of the data." : "";
  }

  function show(cells, source) {
    const changed = Object.hasOwn(cells, name);
    const value = changed ? cells[name] : original;
    if (type === "choice" && !options.includes(value)) options.push(value) && addOption(value);
    if (type === "choice") input.selectedIndex = options.indexOf(value);
    else if (source !== input) input.value = value ?? "";
    row.classList.toggle("changed", changed);
    was.textContent = changed ? `Was ${wordsFor(original)}.` : "";
    far.textContent = distance(value);
  }
  return { row, show };
}

function tableEditor(content, desk) {
  const cells = desk.about.controls.map((control, index) => cellEditor(control, index, content[control.name], desk));
  return {
    node: element("div", {}, ...cells.map((cell) => cell.row)),
    show: (edit, source) => cells.forEach((cell) => cell.show(edit.cells ?? {}, source)),
    merge(edit, change) {
      const changed = Object.entries({ ...edit.cells, ...change.cells }).filter(([name, value]) => value !== content[name]);
      return changed.length ? { cells: Object.fromEntries(changed) } : {};
    },
    read: async (text) => (await desk.ask("parse", { text })).edit,
  };
}

function textEditor(content, desk) {
  const MOST_WORDS = 400;
  const area = element("textarea", { rows: 6, "aria-label": "The text", dir: "auto" });
  const words = element("div", { className: "words", role: "group", "aria-label": "Strike out a word" });
  area.oninput = () => desk.change({ text: area.value }, area);
  let drawn = null;

  // An edit keeps the text from before any words were struck out, so that they can come back.
  function show(edit, source) {
    const [text, struck] = [edit.text ?? content, edit.struck ?? []];
    const whole = edit.whole ?? text;
    if (source !== area) area.value = text;
    const pieces = whole.match(/\s*\S+/g) ?? [];
    if (drawn !== whole) words.replaceChildren(...pieces.slice(0, MOST_WORDS).map((piece) => element("button", {}, piece.trim())));
    drawn = whole;
    [...words.children].forEach((button, index) => {
      button.setAttribute("aria-pressed", struck.includes(index));
      button.onclick = () => {
        const now = struck.includes(index) ? struck.filter((other) => other !== index) : [...struck, index];
        desk.change({ text: now.length ? pieces.filter((_, at) => !now.includes(at)).join("").trim() : whole, whole, struck: now });
      };
    });
  }
  return {
    node: element("div", {}, area, element("small", { className: "soft" }, "Retype it, or choose a word to strike it out."), words),
    show,
    merge: (_, change) => (change.text === content ? {} : change),
    read: async (text) => ({ text }),
  };
}

function imageEditor(content, desk) {
  const canvas = element("canvas", { tabIndex: 0, role: "application", "aria-label": "The picture. Arrow keys move the brush, and Enter paints." });
  const size = element("input", { type: "range", min: 2, max: 25, value: 8 });
  const picture = new Image();
  let [shown, upload, stroke, brush] = [{}, null, null, [0.5, 0.3]];

  function draw() {
    if (!picture.naturalWidth) return;
    Object.assign(canvas, { width: 640, height: (640 * picture.naturalHeight) / picture.naturalWidth });
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: content.uploads ? "#808080" : "#000", lineWidth: 4, strokeStyle: "#ff0" });
    pen.imageSmoothingEnabled = picture.naturalWidth > 100;
    pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
    const disc = (dab) => (pen.beginPath(), pen.arc(...dab.map((share) => share * canvas.width), 0, 7), pen);
    for (const dab of [...(shown.dabs ?? []), ...(stroke ?? [])]) disc(dab).fill();
    if (canvas.matches(":focus-visible")) disc([...brush, size.value / 100]).stroke();
  }
  const dabAt = (place) => [...place, size.value / 100].map((share) => Math.round(Math.min(Math.max(share, 0), 50) * 1000) / 1000);
  const paint = (dabs) => desk.change({ ...shown, dabs: [...(shown.dabs ?? []), ...dabs] });
  canvas.onpointerdown = (event) => (canvas.setPointerCapture(event.pointerId), (stroke = []), canvas.onpointermove(event));
  canvas.onpointermove = (event) => stroke?.push(dabAt([event.offsetX, event.offsetY].map((at) => at / canvas.clientWidth))) && draw();
  canvas.onpointerup = canvas.onpointercancel = () => stroke && paint([stroke, (stroke = null)][0]);
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const ends = [1, canvas.height / canvas.width];
    if (step) brush = brush.map((at, axis) => Math.min(Math.max(at + 0.04 * step[axis], 0), ends[axis]));
    else if (event.key === "Enter" || event.key === " ") paint([dabAt(brush)]);
    else return;
    event.preventDefault();
    draw();
  };
  canvas.onfocus = canvas.onblur = picture.onload = draw;

  async function show(edit) {
    shown = edit;
    if (upload === edit.upload) return draw();
    const wanted = (upload = edit.upload);
    const reply = await desk.ask("picture", { edit: wanted ? { upload: wanted } : {} }).catch(() => null); // the answer shows the error
    if (reply && wanted === upload) picture.src = `data:image/png;base64,${reply.png}`;
  }
  const readFile = (file) =>
    new Promise((resolve, reject) => {
      const reader = Object.assign(new FileReader(), { onerror: reject, onload: () => resolve({ upload: reader.result.split(",")[1] ?? "" }) });
      reader.readAsDataURL(file);
    });
  return {
    node: element("div", {}, canvas, element("label", { className: "tools" }, "Drag to paint a region out. Brush", size)),
    show,
    merge: (_, change) => change,
    readFile: content.uploads ? readFile : null,
  };
}

function retrievalEditor(content, desk) {
  const list = element("div");
  let shown = content;
  function box(label, rows, oninput) {
    const area = element("textarea", { rows, dir: "auto", oninput: () => oninput(area.value, area) });
    return element("label", { className: "field" }, label, area);
  }
  const question = box("Question", 2, (text, area) => desk.change({ question: text }, area));
  const answer = box("Answer (leave it empty for the model's own)", 3, (text, area) => desk.change({ answer: text }, area));
  const add = element("button", { onclick: () => desk.change({ passages: [...shown.passages, ""] }) }, "Add a passage");

  function show(edit, source) {
    shown = { ...content, ...edit };
    if (source) return;
    [question.lastChild.value, answer.lastChild.value] = [shown.question, shown.answer];
    const passage = (text, index) => {
      const field = box(`Passage ${index + 1}`, 4, (typed, area) => desk.change({ passages: shown.passages.with(index, typed) }, area));
      field.lastChild.value = text;
      const remove = () => desk.change({ passages: shown.passages.toSpliced(index, 1) });
      return element("div", {}, field, element("button", { onclick: remove }, `Remove passage ${index + 1}`));
    };
    list.replaceChildren(...shown.passages.map(passage));
  }
  return {
    node: element("div", {}, question, answer, list, element("p", {}, add)),
    show,
    merge: (edit, change) => ({ ...edit, ...change }),
    read: async (text) => ({ passages: [...shown.passages, text] }),
  };
}

const EDITORS = { table: tableEditor, text: textEditor, image: imageEditor, retrieval: retrievalEditor };
