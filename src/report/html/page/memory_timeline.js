/** Each value holds until the next position. @param {Plot} plot @param {number[]} positions @param {number[]} values */
function stepPath(plot, positions, values) {
  // Far outside the plot, a browser's coordinates overflow.
  const toX = (/** @type {number} */ position) => Math.min(Math.max(plot.toX(position), 0), plot.right + 8).toFixed(2);
  const steps = values.map((value, i) => `H${toX(positions[i])}V${plot.toY(value).toFixed(2)}`);
  return `M${toX(positions[0])} ${plot.bottom}${steps.join("")}`;
}

/** @param {Figure} figure @param {MemoryTimeline} timeline */
function setUpMemoryTimeline(figure, timeline) {
  const { used, reserved, stackings, eventCounts } = timeline;
  let { x, positions, failures } = timeline;
  let layers = [used];
  if (stackings.length > 0) {
    figure.addTabs(
      stackings.map(({ name }) => name),
      (index) => {
        layers = stackings[index].layers;
      },
    );
  }
  const zoom = new Zoom(figure);
  // The margin keeps a failure at the very end in sight.
  const showAll = () => zoom.setWhole([0, 1.01 * positions[positions.length - 1]]);
  showAll();
  if (eventCounts.length > 0) {
    /** @type {Axis} */
    const eventAxis = { title: "Allocations and frees", unit: "none" };
    const byEvent = {
      x: eventAxis,
      positions: eventCounts,
      failures: failures.map((time) => eventCounts[indexAt(positions, time)]),
    };
    figure.addTabs(["Over time", "Over events"], (index) => {
      ({ x, positions, failures } = index === 0 ? timeline : byEvent);
      showAll();
    });
  }
  const peak = used.values.indexOf(mostOf(used.values));
  figure.addButton("Zoom to the peak", () => {
    const reach = (zoom.shown[1] - zoom.shown[0]) / 8;
    zoom.show([positions[peak] - reach, positions[peak] + reach]);
  });
  addElement(figure.controls, "span", "note", "Drag to zoom");

  /** @param {number} i @returns {Keyed[]} */
  const describe = (i) => [
    ...reserved.slice(i, i + 1).map((bytes) => ({ name: "Reserved", value: formatValue(bytes, "bytes") })),
    { name: `All ${used.name}`, value: formatValue(used.values[i], "bytes") },
    ...layers
      .map(({ name, values }, index) => ({ name, ink: inkOf(name, index), value: formatValue(values[i], "bytes") }))
      .reverse(),
  ];

  figure.draw = () => {
    const [start, end] = zoom.shown;
    const first = start > 0 ? indexAt(positions, start) : 0;
    const inView = (/** @type {number[]} */ values) => values.slice(first, indexAt(positions, end) + 2);
    const highest = mostOf([1, ...inView(used.values), ...inView(reserved)]);
    const plot = new Plot(figure, {
      height: 340,
      x,
      xs: zoom.shown,
      y: { title: "Memory", unit: "bytes" },
      ys: [0, 1.1 * highest],
    });
    const pathOf = (/** @type {number[]} */ values) => stepPath(plot, inView(positions), values);
    const addArea = (/** @type {number[]} */ values, /** @type {string} */ ink) =>
      addShape(plot.area, "path", { class: ink, d: `${pathOf(values)}V${plot.bottom}Z` });

    if (reserved.length > 0) addArea(inView(reserved), "ink-reserve");
    // From the top down, each layer covers the lower part of the one before it.
    let tops = inView(used.values);
    for (const [index, { name, values }] of [...layers.entries()].reverse()) {
      addArea(tops, inkOf(name, index));
      tops = tops.map((top, i) => top - values[first + i]);
    }
    // A peak that lasts less than a pixel has no area, but it has an outline.
    addShape(plot.area, "path", { class: "outline", d: pathOf(inView(used.values)) });

    const shownFailures = failures
      .filter((position) => position >= start && position <= end)
      .map((position) => plot.toX(position));
    for (const at of shownFailures) addShape(plot.area, "path", { class: "failure", d: `M${at} 4V${plot.bottom}` });
    if (shownFailures.length > 0) plot.addNote(Math.max(mostOf(shownFailures), 100), 14, "out of memory", "bad");
    if (positions[peak] >= start && positions[peak] <= end) {
      const [cx, cy] = [plot.toX(positions[peak]), plot.toY(used.values[peak])];
      addShape(plot.svg, "circle", { class: "peak", cx, cy, r: 3.5 });
      plot.addNote(cx, cy - 7, `peak ${formatValue(used.values[peak], "bytes")}`);
    }

    // Of all that lies under the pointer's pixel, the highest.
    const pixel = (end - start) / (plot.right - plot.left);
    zoom.attach(plot, (value) => {
      const from = indexAt(positions, value - pixel);
      const near = used.values.slice(from, indexAt(positions, value + pixel) + 1);
      const i = from + near.indexOf(mostOf(near));
      return {
        position: value,
        lines: [{ name: formatPosition(x.unit === "none" ? Math.round(value) : value, x) }, ...describe(i)],
      };
    });
    const keys = layers.map(({ name }, index) => ({ name, ink: inkOf(name, index) }));
    showKeyed(
      figure.legend,
      reserved.length > 0 ? [...keys, { name: "Reserved, but unused", ink: "ink-reserve" }] : keys,
    );
  };
}
