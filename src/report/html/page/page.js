// The build joins the scripts of this folder into one, and the page ends by calling drawAllFigures.

/** @param {Figure} figure @param {Picture} picture */
function setUp(figure, picture) {
  switch (picture.kind) {
    case "lineChart":
      return setUpLineChart(figure, picture);
    case "memoryTimeline":
      return setUpMemoryTimeline(figure, picture);
    case "flameGraphs":
      return setUpFlameGraphs(figure, picture);
    case "tracks":
      return setUpTracks(figure, picture);
    case "histogram":
      return setUpHistogram(figure, picture);
    case "bars":
      return setUpBars(figure, picture);
    case "rateMatrix":
      return setUpRateMatrix(figure, picture);
    case "smGrid":
      return setUpSmGrid(figure, picture);
    case "spread":
      return setUpSpread(figure, picture);
  }
}

// A figure in a folded section is not even read until that opens, so a page of many ranks opens as fast as one.
function drawAllFigures() {
  /** @type {Map<HTMLElement, Figure>} */
  const figures = new Map();
  const drawVisible = () => {
    // All widths are read before anything is drawn, or the browser would lay the page out again for each figure.
    const widths = [...document.querySelectorAll("figure")]
      .filter((element) => !element.closest("details:not([open])"))
      .map((element) => ({ element, width: element.clientWidth }));
    for (const { element, width } of widths) {
      const figure = figures.get(element) ?? new Figure(element);
      if (!figures.has(element)) setUp(figure, JSON.parse(element.querySelector("script")?.textContent ?? ""));
      figures.set(element, figure);
      if (figure.width === width) continue;
      figure.width = width;
      figure.redraw();
    }
  };
  addEventListener("resize", drawVisible);
  addEventListener("toggle", drawVisible, true);
  addEventListener("beforeprint", () => {
    for (const section of document.querySelectorAll("details")) section.open ||= section.matches("main > *");
    drawVisible();
  });
  drawVisible();
}
