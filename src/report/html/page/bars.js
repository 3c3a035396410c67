// The pictures that have a row for each thing: bars, and the tracks of segments or streams.

/** @param {Figure} figure @param {Bars} picture */
function setUpBars(figure, { axis, partNames, bars }) {
  const lengths = bars.map(({ parts, limit }) => sumOf(parts) / (limit ?? 1));
  const hasLimits = bars.some(({ limit }) => limit !== null);
  const texts = bars.map(
    ({ parts, unit, limit }) =>
      formatValue(sumOf(parts), unit) + (limit === null ? "" : ` of ${formatValue(limit, unit)}`),
  );
  const keys = partNames.map((name, index) => ({ name, ink: inkOf(name, index) }));
  showKeyed(
    figure.legend,
    keys.filter((_, index) => bars.some(({ parts }) => parts[index] > 0)),
  );

  figure.draw = () => {
    // On a phone, a bar's name and value stand above it.
    const isNarrow = figure.width < 640;
    const widthOf = (/** @type {string[]} */ column) => mostOf(column.map((text) => text.length)) * characterWidth + 14;
    const left = isNarrow ? 12 : Math.min(widthOf(bars.map(({ name }) => name)), 0.4 * figure.width);
    const rowHeight = isNarrow ? 40 : 24;
    /** @type {Interval} */
    const xs = [leastOf([0, ...lengths]), mostOf([hasLimits ? 1 : 0.01, ...lengths])];
    const plot = new Plot(figure, {
      height: bars.length * rowHeight + 44,
      x: axis,
      xs,
      left,
      right: isNarrow ? 16 : widthOf(texts),
    });
    for (const [row, { name, unit, parts, limit, standsOut }] of bars.entries()) {
      const y = plot.top + (row + 1) * rowHeight - 20;
      const group = addShape(plot.svg, "g", {});
      const label = { class: standsOut ? "bad" : "plain", y: isNarrow ? y - 4 : y + 12 };
      addShape(
        group,
        "text",
        { ...label, x: 0 },
        fitted(name, isNarrow ? figure.width - widthOf([texts[row]]) : left - 8),
      );
      addShape(group, "text", { ...label, class: `${label.class} end`, x: figure.width }, texts[row]);
      if (limit !== null)
        addShape(group, "rect", { class: "ink-reserve", x: left, y, width: plot.toX(1) - left, height: 16 });
      let start = 0;
      for (const [index, part] of parts.entries()) {
        const ends = [start, start + part].map((value) => plot.toX(value / (limit ?? 1)));
        const ink = keys[index]?.ink ?? (standsOut ? "ink-bad" : "ink-0");
        addShape(group, "rect", { class: ink, x: leastOf(ends), y, width: Math.abs(ends[1] - ends[0]), height: 16 });
        start += part;
      }
      addTooltip(group, () => [
        { name, value: texts[row] },
        ...keys.map((key, index) => ({ ...key, value: formatValue(parts[index], unit) })),
      ]);
    }
  };
}

/** @param {Figure} figure @param {Tracks} picture */
function setUpTracks(figure, { unit, spanMeaning, tracks, omittedCount, omittedExtent }) {
  const rowHeight = 18;
  let shown = tracks.slice(0, 16);
  if (shown.length < tracks.length) {
    const most = `${omittedCount > 0 ? "First" : "All"} ${tracks.length}`;
    figure.addTabs([`The ${shown.length} with the most free`, most], (index) => {
      shown = index === 0 ? tracks.slice(0, 16) : tracks;
    });
  }
  figure.draw = () => {
    const widthOf = (/** @type {string[]} */ column) => mostOf(column.map((text) => text.length)) * characterWidth + 16;
    const plot = new Plot(figure, {
      height: shown.length * rowHeight + 44,
      x: spanMeaning ? { title: "Place in the segment", unit: "ratio" } : { title: "Time", unit },
      xs: [0, spanMeaning ? 1 : tracks[0].extent || 1],
      left: widthOf(shown.map(({ name }) => name)),
      right: widthOf(shown.map(({ note }) => note)),
    });
    for (const [row, { name, extent, spans, note }] of shown.entries()) {
      const box = { y: plot.top + row * rowHeight, height: rowHeight - 4 };
      const toX = (/** @type {number} */ value) => plot.left + (value / (extent || 1)) * (plot.right - plot.left);
      addShape(plot.svg, "text", { class: "plain end", x: plot.left - 8, y: box.y + 11 }, name);
      addShape(plot.svg, "text", { x: plot.right + 8, y: box.y + 11 }, note);
      addShape(plot.svg, "rect", { ...box, class: "ink-reserve", x: plot.left, width: plot.right - plot.left });
      for (const [owner, start, end, filledShare] of spans) {
        const width = Math.max(toX(end) - toX(start) - 0.6, 0.8);
        const span = addShape(plot.svg, "rect", {
          ...box,
          class: "ink-0",
          x: toX(start),
          width,
          opacity: 0.25 + 0.75 * filledShare,
        });
        addTooltip(span, () => [{ name: owner, value: formatValue((end - start) * filledShare, unit) }]);
      }
    }
    if (!spanMeaning) return;
    const rest = tracks.slice(shown.length);
    const restExtent = formatValue(omittedExtent + sumOf(rest.map(({ extent }) => extent)), unit);
    showKeyed(figure.legend, [
      { name: spanMeaning, ink: "ink-0" },
      { name: "free", ink: "ink-reserve" },
      ...(omittedCount + rest.length > 0
        ? [{ name: `${omittedCount + rest.length} more, of ${restExtent} in all, are not shown` }]
        : []),
    ]);
  };
}
