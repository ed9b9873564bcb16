// Text from the page's data is only ever set as text. The block keeps these names out of a notebook's scope.
{
  const percent = (p) =>
    p < 0.001 ? "under 0.1%" : p > 0.999 && p < 1 ? "over 99.9%" : `${+(100 * p).toFixed(1)}%`;
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

  // Call `show` with the piece that is pointed at, tapped, or reached by the keys.
  const picking = (root, show) => {
    const passage = root.querySelector(".chips"), chips = [...passage.children];
    let at = -1;
    const pick = (index = at) => {
      if (!chips[index]) return;
      chips[at]?.classList.remove("picked");
      chips[(at = index)].classList.add("picked");
      show(at, chips);
    };
    for (const kind of ["pointermove", "click"])
      passage.addEventListener(kind, ({ target }) => target !== chips[at] && pick(chips.indexOf(target)));
    passage.addEventListener("keydown", (event) => {
      const index = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: chips.length - 1 }[event.key];
      if (index === undefined) return;
      event.preventDefault();
      event.stopPropagation();
      pick(index);
      chips[at]?.scrollIntoView({ block: "nearest" });
    });
    return pick;
  };

  const notes = (root) =>
    picking(root, (at, chips) => (root.querySelector(".readout").textContent = chips[at].title));

  const links = (root) => {
    const views = JSON.parse(root.dataset.views), listed = JSON.parse(root.dataset.order).map((i) => views[i]);
    const packed = root.dataset.links, [outer, inner] = root.querySelectorAll("select");
    const length = root.querySelector(".chips").children.length, size = packed.length / views.length / length;
    const fill = (menu, names, wanted) => {
      menu.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name, false, name === wanted)));
    };
    const fillInner = (wanted) => {
      const names = listed.filter(([group]) => group === outer.value).map(([, name]) => name);
      fill(inner, names, names.find((name) => name.split(" ")[0] === wanted.split(" ")[0]));
    };
    let lit = [];
    const pick = picking(root, (at, chips) => {
      const view = views.findIndex(([group, name]) => group === outer.value && name === inner.value);
      const start = (view * length + at) * size, bytes = atob(packed.slice(start, start + size)), weights = [];
      for (let i = 0; i < bytes.length; i += 3) {
        const link = (bytes.charCodeAt(i) << 16) | (bytes.charCodeAt(i + 1) << 8) | bytes.charCodeAt(i + 2);
        if (link & 4095) weights.push([link >> 12, (link & 4095) / 4095]);
      }
      for (const chip of lit) chip.style.removeProperty("--share");
      lit = weights.map(([index]) => chips[index]);
      for (const [index, weight] of weights) chips[index].style.setProperty("--share", Math.sqrt(weight).toFixed(3));
      const name = (index) => element("bdi", `“${chips[index].textContent.replaceAll("\n", "")}”`);
      const strongest = weights.slice(0, 4).flatMap(([index, weight], rank) =>
        [rank ? ", " : " attends to ", name(index), ` ${percent(weight)}`]);
      const rest = Math.max(0, 1 - weights.reduce((sum, [, weight]) => sum + weight, 0));
      root.querySelector(".readout").replaceChildren(name(at), ...strongest, `. Not shown: ${percent(rest)}.`);
    });
    fill(outer, listed.map(([group]) => group), views[0][0]);
    fillInner(views[0][1]);
    outer.addEventListener("change", () => (fillInner(inner.value), pick()));
    inner.addEventListener("change", () => pick());
    pick(length - 1);
  };

  const temperature = (root) => {
    const { ranks, logits, stops, wide, deep } = JSON.parse(root.dataset.distribution), slider = root.querySelector("input");
    const items = [...root.querySelectorAll(".item")], rest = root.querySelector(".rest");
    const draw = () => {
      const [temperature, peak, entropy] = stops[slider.value];
      const logs = logits.map((logit) => logit / Math.max(temperature, 1e-9) + peak);
      const shown = items.map((_, rank) => Math.exp(logs[rank]));
      items.forEach((item, rank) => {
        const bar = item.querySelector(".fill") ?? item.querySelector(".track").appendChild(element("i", ""));
        bar.className = "fill positive";
        bar.style.cssText = `left:0;width:${100 * shown[rank]}%`;
        item.querySelector(".amount").textContent = percent(shown[rank]);
      });
      if (rest) rest.textContent = rest.textContent.replace(/:.*/, `: ${percent(shown.reduce((a, b) => a - b, 1))}`);
      const points = logs.map((log, i) => [(100 * Math.log10(ranks[i])) / wide, (100 * log) / Math.LN10 / deep]);
      root.querySelector(".line").setAttribute("d", `M${points.filter(([, y]) => y <= 100).join("L")}h.001`);
      root.querySelector("output").textContent = `${temperature} · entropy ${entropy.toFixed(2)} bits`;
      slider.setAttribute("aria-valuetext", temperature);
    };
    slider.addEventListener("input", draw);
    draw();
  };

  for (const root of (document.currentScript?.getRootNode() ?? document).querySelectorAll(".unmask [data-widget]")) {
    if (!root.started) ({ notes, links, temperature })[root.dataset.widget](root);
    root.started = true;
  }
}
