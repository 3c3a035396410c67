const codeOwners = ["Your code", "A library", "The framework, or no stack"];

/** Gives each frame its start in bytes, under a root for the whole. @param {FlameFrame[]} frames */
function layOutFlames(frames) {
  const total = sumOf(frames.map(([, depth, bytes]) => (depth === 0 ? bytes : 0)));
  const nextStart = [0];
  const placed = frames.map(([name, depth, bytes, owner]) => {
    const start = nextStart[depth];
    nextStart[depth] += bytes;
    nextStart[depth + 1] = start;
    return { name, row: depth + 1, start, bytes, owner };
  });
  return [{ name: "All", row: 0, start: 0, bytes: total, owner: 2 }, ...placed];
}

/** @param {Figure} figure @param {FlameGraphs} flames */
function setUpFlameGraphs(figure, { graphs }) {
  const rowHeight = 21;
  let frames = layOutFlames([]);
  let focus = frames[0];
  figure.addTabs(
    graphs.map(({ name }) => name),
    (index) => {
      frames = layOutFlames(graphs[index].frames);
      focus = frames[0];
    },
  );
  const search = addElement(figure.controls, "input");
  search.type = "search";
  search.placeholder = search.ariaLabel = "Find a file or function";
  search.oninput = () => figure.redraw();
  const found = addElement(figure.controls, "output", "note");
  showKeyed(
    figure.legend,
    codeOwners.map((name, owner) => ({ name, ink: `owner-${owner}` })),
  );

  const shareOf = (/** @type {number} */ bytes) =>
    `${formatValue(bytes, "bytes")}, ${formatValue(bytes / frames[0].bytes, "ratio")}`;
  const matches = (/** @type {string} */ name) =>
    search.value !== "" && name.toLowerCase().includes(search.value.toLowerCase());

  // A match inside another counts once.
  const describeMatches = () => {
    let [bytes, end] = [0, 0];
    for (const frame of frames.slice(1)) {
      if (frame.start < end || !matches(frame.name)) continue;
      bytes += frame.bytes;
      end = frame.start + frame.bytes;
    }
    return bytes > 0 ? `Found: ${shareOf(bytes)}` : "No match";
  };

  figure.draw = () => {
    found.textContent = search.value === "" ? "Click a call to zoom" : describeMatches();
    const toX = (/** @type {number} */ bytes) =>
      Math.min(Math.max((bytes - focus.start) / focus.bytes, 0), 1) * figure.width;
    const shown = frames.filter(({ start, bytes }) => toX(start + bytes) - toX(start) >= 1);
    const svg = figure.addSvg((Math.max(mostOf(shown.map(({ row }) => row)), 0) + 1) * rowHeight);
    for (const frame of shown) {
      const [x, y] = [toX(frame.start), frame.row * rowHeight];
      const width = toX(frame.start + frame.bytes) - x;
      const ink = frame.row > 0 && matches(frame.name) ? "match" : `owner-${frame.owner}`;
      const box = addShape(svg, "g", { class: `call ${ink}` });
      addShape(box, "rect", { x, y, width: Math.max(width - 1, 0.5), height: rowHeight - 1, rx: 2 });
      const size = width > 260 ? formatValue(frame.bytes, "bytes") : "";
      addShape(box, "text", { x: x + 5, y: y + 14 }, fitted(frame.name, width - (size ? 76 : 10)));
      if (size) addShape(box, "text", { class: "end", x: x + width - 6, y: y + 14 }, size);
      addTooltip(box, () => [{ name: frame.name, value: shareOf(frame.bytes) }]);
      box.onclick = () => {
        focus = frame;
        figure.redraw();
      };
    }
  };
}
