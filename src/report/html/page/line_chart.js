/** @param {Plot} plot @param {Span[]} phases */
function drawPhases(plot, phases) {
  for (const [index, [name, start, end]] of phases.entries()) {
    const x = Math.max(plot.toX(start), plot.left);
    const width = Math.min(plot.toX(end), plot.right) - x;
    if (width <= 0) continue;
    if (index % 2 === 1)
      addShape(plot.back, "rect", { class: "phase", x, y: plot.top, width, height: plot.bottom - plot.top });
    addShape(
      plot.back,
      "text",
      { class: "middle faint", x: x + width / 2, y: plot.bottom - 6 },
      fitted(name, width + 12),
    );
  }
}

/** A value between two gaps gets a dot, as each of a short series does. @param {Plot} plot @param {LineChart} chart */
function drawLines(plot, { positions, lines }) {
  for (const [index, { name, values }] of lines.entries()) {
    const ink = inkOf(name, index);
    let path = "";
    for (const [i, value] of values.entries()) {
      if (value === null) continue;
      const [cx, cy] = [plot.toX(positions[i]), plot.toY(value)];
      const follows = typeof values[i - 1] === "number";
      path += `${follows ? "L" : "M"}${cx.toFixed(1)} ${cy.toFixed(1)}`;
      const isAlone = !follows && typeof values[i + 1] !== "number";
      if (isAlone || values.length <= 24) addShape(plot.area, "circle", { class: ink, cx, cy, r: 3 });
    }
    addShape(plot.area, "path", { class: `line ${ink}`, d: path });
  }
}

/** @param {Figure} figure @param {LineChart} chart */
function setUpLineChart(figure, chart) {
  const { x, y, positions, lines, limit, phases } = chart;
  const last = positions[positions.length - 1];
  const zoom = new Zoom(figure);
  zoom.setWhole(x.names?.length ? [-0.25, last + 0.25] : [positions[0], last]);
  const highest = mostOf([limit ?? 0, ...lines.map(({ values }) => mostOf(values.map((value) => value ?? 0)))]);
  if (lines.length > 1)
    showKeyed(
      figure.legend,
      lines.map(({ name }, index) => ({ name, ink: inkOf(name, index) })),
    );

  figure.draw = () => {
    const plot = new Plot(figure, { height: 210, x, xs: zoom.shown, y, ys: [0, 1.12 * highest || 1] });
    drawPhases(plot, phases);
    drawLines(plot, chart);
    if (limit !== null) {
      addShape(plot.area, "path", { class: "limit", d: `M${plot.left} ${plot.toY(limit)}H${plot.right}` });
      plot.addNote(plot.right, plot.toY(limit) - 5, `limit ${formatValue(limit, y.unit)}`);
    }
    zoom.attach(plot, (value) => {
      const before = indexAt(positions, value);
      const i = positions[before + 1] - value < value - positions[before] ? before + 1 : before;
      const described = lines.map(({ name, values }, index) => {
        const measured = values[i];
        return {
          name,
          ink: inkOf(name, index),
          value: measured === null ? "not measured" : formatValue(measured, y.unit, 4),
        };
      });
      return { position: positions[i], lines: [{ name: formatPosition(positions[i], x) }, ...described] };
    });
  };
}
