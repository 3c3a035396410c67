// The pictures that are made of cells: the SMs, and the rates between GPUs.

/** @param {Figure} figure @param {SmGrid} grid */
function setUpSmGrid(figure, { sms, unreachedCount }) {
  const wrongCount = sms.filter(([, errorCount]) => errorCount > 0).length;
  showKeyed(figure.legend, [
    { name: "No wrong result", value: `${sms.length - wrongCount}`, ink: "ink-sound" },
    { name: "Wrong results", value: `${wrongCount}`, ink: "ink-bad" },
    ...(unreachedCount > 0 ? [{ name: "Not reached", value: `${unreachedCount}`, ink: "ink-reserve" }] : []),
  ]);
  figure.draw = () => {
    const cells = addElement(figure.canvas, "div", "sms");
    for (const [number, errorCount] of sms) {
      const cell = addElement(cells, "div", errorCount > 0 ? "wrong" : "ink-sound", `${number}`);
      addTooltip(cell, () => [{ name: `SM ${number}`, value: `${errorCount} wrong` }]);
    }
    for (let i = 0; i < unreachedCount; i++) addElement(cells, "div", "ink-reserve", "?");
  };
}

/** @param {Figure} figure @param {RateMatrix} matrix */
function setUpRateMatrix(figure, { names, rows, toAllAtOnce }) {
  const highest = mostOf(rows.flat().map(([rate]) => rate ?? 0));
  const textOf = (/** @type {number | null} */ rate) =>
    rate === null ? "–" : (rate / 1e9).toFixed(rate < 1e11 ? 1 : 0);
  showKeyed(figure.legend, [
    { name: "GB/s, from the row's GPU to the column's. Stronger colour is faster. * through the host" },
  ]);
  figure.draw = () => {
    const table = addElement(addElement(figure.canvas, "div", "table"), "table", "matrix");
    const heading = addElement(table, "tr");
    for (const name of ["", ...names, ...(toAllAtOnce.length > 0 ? ["To all"] : [])])
      addElement(heading, "th", "", name);
    for (const [from, rates] of rows.entries()) {
      const row = addElement(table, "tr");
      addElement(row, "th", "", names[from]);
      for (const [rate, isThroughHost] of rates) {
        const cell = addElement(row, "td", "", textOf(rate) + (isThroughHost ? "*" : ""));
        if (rate !== null) cell.style.setProperty("--heat", `${5 + (55 * rate) / highest}%`);
      }
      if (toAllAtOnce.length > 0) addElement(row, "td", "", textOf(toAllAtOnce[from]));
    }
  };
}
