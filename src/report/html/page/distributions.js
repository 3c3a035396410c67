// How errors spread over bits or addresses, and a figure over a fleet.

/** @param {Figure} figure @param {Histogram} histogram */
function setUpHistogram(figure, { x, start, step, counts }) {
  // Bins without a unit are single numbers, and stand in rising order.
  const isDiscrete = x.unit === "none";
  const edges = counts.map((_, bin) => start + bin * step - (isDiscrete ? 0.5 : 0));
  const binWidth = Math.abs(step);
  const heightOf = (/** @type {number} */ count) => Math.log10(count) + 0.5;
  figure.draw = () => {
    const top = Math.max(heightOf(mostOf(counts)), 1.5) * 1.05;
    const plot = new Plot(figure, {
      height: 210,
      x,
      xs: [leastOf(edges), mostOf(edges) + binWidth],
      ys: [0, top],
      left: 44,
      top: 24,
    });
    addShape(plot.svg, "text", { x: 0, y: 11 }, "Errors (log scale)");
    for (let power = 0; heightOf(10 ** power) <= top; power += Math.ceil(top / 5)) {
      plot.addYTick(heightOf(10 ** power), power < 4 ? `${10 ** power}` : `1e${power}`);
    }
    for (const [bin, count] of counts.entries()) {
      if (count === 0) continue;
      const [left, y] = [plot.toX(edges[bin]), plot.toY(heightOf(count))];
      const width = Math.max(plot.toX(edges[bin] + binWidth) - left - 1, 2);
      const column = addShape(plot.svg, "rect", { class: "ink-bad", x: left, y, width, height: plot.bottom - y });
      const name = isDiscrete ? `${x.title} ${start + bin * step}` : `From ${formatValue(edges[bin], x.unit, 4)}`;
      addTooltip(column, () => [{ name, value: `${count}` }]);
    }
  };
}

/** @param {Figure} figure @param {Spread} spread */
function setUpSpread(figure, { x, least, median, most, counts, points }) {
  const outliers = points.filter(([, , isOutlier]) => isOutlier).slice(0, 12);
  showKeyed(
    figure.legend,
    outliers.map(([name, value]) => ({ name, value: formatValue(value, x.unit), ink: "ink-bad" })),
  );
  // Differences of a thousandth must not look large.
  const margin = Math.max((most - least) * 0.05, median * 0.02) || 1;
  figure.draw = () => {
    const plot = new Plot(figure, { height: 120, x, xs: [Math.max(least - margin, 0), most + margin], top: 20 });
    const binWidth = (most - least) / counts.length;
    for (const [bin, count] of counts.entries()) {
      if (count === 0) continue;
      const [start, y] = [least + bin * binWidth, plot.toY(Math.max(count / mostOf(counts), 0.04))];
      const width = Math.max(plot.toX(start + binWidth) - plot.toX(start) - 0.5, 2);
      const column = addShape(plot.svg, "rect", {
        class: "ink-0",
        x: plot.toX(start),
        y,
        width,
        height: plot.bottom - y,
      });
      addTooltip(column, () => [{ name: `From ${formatValue(start, x.unit, 4)}`, value: `${count} GPUs` }]);
    }
    addShape(plot.svg, "path", { class: "limit", d: `M${plot.toX(median)} 4V${plot.bottom}` });
    plot.addNote(plot.toX(median), 13, `median ${formatValue(median, x.unit)}`);
    for (const [index, [name, value, isOutlier]] of points.entries()) {
      // The dots are spread in height only so that they do not cover each other.
      const [cx, cy] = [plot.toX(value), plot.toY(0.15 + 0.7 * ((0.5 + index * 0.618) % 1))];
      const dot = isOutlier
        ? addShape(plot.svg, "path", { class: "ink-bad", d: `M${cx} ${cy - 6}l6 6l-6 6l-6 -6Z` })
        : addShape(plot.svg, "circle", { class: "ink-0", cx, cy, r: 3.5, opacity: 0.7 });
      addTooltip(dot, () => [{ name, value: formatValue(value, x.unit, 4) }]);
    }
  };
}
