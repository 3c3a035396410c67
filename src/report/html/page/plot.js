// Axes, and the zoom and hover that the charts over time share.

class Plot {
  /**
   * @param {Figure} figure
   * @param {{ height: number, x: Axis, xs: Interval, y?: Axis, ys?: Interval, left?: number, right?: number, top?: number }} layout
   */
  constructor(figure, { height, x, xs, y, ys = [0, 1], left = y ? 44 : 16, right = 16, top = y ? 24 : 4 }) {
    this.svg = figure.addSvg(height);
    this.left = left;
    this.right = figure.width - right;
    this.top = top;
    this.bottom = height - 38;
    this.xs = xs;
    this.ys = ys;
    this.isLogarithmic = x.isLogarithmic;
    this.back = addShape(this.svg, "g", {});
    this.addXAxis(x, !y);
    if (y) this.addYAxis(y, figure.title);
    // A nested svg clips what a zoom pushes outside. It keeps the coordinates of the outer one.
    const box = { x: left, y: 0, width: this.right - left, height: this.bottom };
    this.area = addShape(this.svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  }

  /** @param {number} value */
  toX(value) {
    const [start, end, at] = this.isLogarithmic ? [...this.xs, value].map(Math.log2) : [...this.xs, value];
    return this.left + ((at - start) / (end - start)) * (this.right - this.left);
  }

  /** @param {number} value */
  toY(value) {
    return this.bottom - ((value - this.ys[0]) / (this.ys[1] - this.ys[0])) * (this.bottom - this.top);
  }

  /** The value on the x axis under the pointer. @param {MouseEvent} event */
  valueAt(event) {
    const box = this.svg.getBoundingClientRect();
    const x = ((event.clientX - box.left) / box.width) * this.svg.viewBox.baseVal.width;
    const share = Math.min(Math.max((x - this.left) / (this.right - this.left), 0), 1);
    const [start, end] = this.xs;
    return this.isLogarithmic ? start * (end / start) ** share : start + share * (end - start);
  }

  /** @param {Axis} axis @param {boolean} hasGrid */
  addXAxis(axis, hasGrid) {
    const { left, right, top, bottom } = this;
    const { title, ticks } = ticksOf(axis, this.xs, (right - left) / (axis.names?.length ? 110 : 64));
    addShape(this.svg, "path", { class: "axis", d: `M${left} ${bottom}H${right}` });
    for (const [value, text] of ticks) {
      const x = this.toX(value);
      addShape(this.svg, "path", {
        class: hasGrid ? "grid" : "axis",
        d: `M${x} ${bottom + 4}V${hasGrid ? top : bottom}`,
      });
      const half = (text.length * characterWidth) / 2;
      addShape(this.svg, "text", { class: "middle", x: Math.min(x, right + 16 - half), y: bottom + 17 }, text);
    }
    addShape(this.svg, "text", { class: "middle", x: (left + right) / 2, y: bottom + 34 }, title);
  }

  /** @param {Axis} axis @param {string} caption */
  addYAxis(axis, caption) {
    const { title, symbol, ticks } = ticksOf(axis, this.ys, (this.bottom - this.top) / 24);
    for (const [value, text] of ticks) this.addYTick(value, text);
    addShape(this.svg, "text", { x: 0, y: 11 }, axis.title === caption ? symbol : title);
  }

  /** @param {number} value @param {string} text */
  addYTick(value, text) {
    const y = this.toY(value);
    addShape(this.back, "path", { class: "grid", d: `M${this.left} ${y}H${this.right}` });
    addShape(this.svg, "text", { class: "end", x: this.left - 6, y: y + 4 }, text);
  }

  /** Text beside a point, on the side that has room. @param {number} x @param {number} y @param {string} text */
  addNote(x, y, text, className = "") {
    const isRightward = x + text.length * characterWidth + 8 < this.right;
    addShape(
      this.svg,
      "text",
      { class: `remark ${className} ${isRightward ? "" : "end"}`, x: x + (isRightward ? 6 : -6), y },
      text,
    );
  }
}

class Zoom {
  /** @type {Interval} */
  whole = [0, 1];
  shown = this.whole;

  /** @param {Figure} figure */
  constructor(figure) {
    this.figure = figure;
    this.reset = figure.addButton("Show all", () => this.show(this.whole));
    this.reset.className = "reset";
  }

  /** @param {Interval} interval */
  setWhole([start, end]) {
    this.whole = end > start ? [start, end] : [start, start + Math.max(start, 1)];
    this.show(this.whole);
  }

  /** @param {Interval} interval */
  show([start, end]) {
    const [first, last] = this.whole;
    if (end - start < (last - first) * 1e-8) return;
    this.shown = [Math.max(start, first), Math.min(end, last)];
    this.reset.hidden = this.shown[0] === first && this.shown[1] === last;
  }

  /**
   * A drag zooms in. A hover describes the position that `snap` chooses for the value under the pointer.
   * @param {Plot} plot @param {(value: number) => { position: number, lines: Keyed[] }} snap
   */
  attach(plot, snap) {
    const { left, right, top, bottom } = plot;
    const cursor = addShape(plot.svg, "path", { class: "cursor" });
    const selection = addShape(plot.svg, "rect", { class: "selection", y: top, height: bottom - top, width: 0 });
    const surface = addShape(plot.svg, "rect", {
      class: "surface",
      x: left,
      y: top,
      width: right - left,
      height: bottom - top,
    });
    /** @type {number | null} */
    let anchor = null;
    addTooltip(surface, (event) => {
      const value = plot.valueAt(event);
      const { position, lines } = snap(value);
      cursor.setAttribute("d", `M${plot.toX(position)} ${top}V${bottom}`);
      if (anchor !== null) {
        selection.setAttribute("x", `${plot.toX(Math.min(anchor, value))}`);
        selection.setAttribute("width", `${Math.abs(plot.toX(value) - plot.toX(anchor))}`);
      }
      return lines;
    });
    const forgetDrag = () => {
      anchor = null;
      selection.setAttribute("width", "0");
    };
    surface.onpointerdown = (event) => {
      anchor = plot.valueAt(event);
      surface.setPointerCapture(event.pointerId);
    };
    surface.onpointercancel = forgetDrag;
    surface.onpointerup = (event) => {
      const [from, to] = [anchor, plot.valueAt(event)];
      forgetDrag();
      if (from === null || Math.abs(plot.toX(to) - plot.toX(from)) < 6) return;
      this.show([Math.min(from, to), Math.max(from, to)]);
      this.figure.redraw();
    };
  }
}

/** The index of the last position that is not after the value, or 0. @param {number[]} positions @param {number} value */
function indexAt(positions, value) {
  const next = positions.findIndex((position) => position > value);
  return Math.max((next < 0 ? positions.length : next) - 1, 0);
}
