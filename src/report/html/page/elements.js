// Builds elements. Text only ever goes in through textContent, so that no name from outside becomes markup.

/** @template {keyof HTMLElementTagNameMap} Tag @param {Element} parent @param {Tag} tag */
function addElement(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag @param {Record<string, string | number>} attributes
 */
function addShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, `${value}`);
  shape.textContent = text;
  return shape;
}

// Of the 12 px text in pictures, on average.
const characterWidth = 6.6;

/** Drops a path's folders first, since its end says most. @param {string} text @param {number} width */
function fitted(text, width) {
  const room = Math.floor(width / characterWidth);
  const brief = text.length > room ? text.replace(/^\S*[/\\]/, "") : text;
  if (brief.length <= room) return brief;
  return room < 4 ? "" : `${brief.slice(0, room - 1)}…`;
}

/** A role has the same colour in every picture. @param {string} name @param {number} index */
function inkOf(name, index) {
  if (name === "Other" || name === "In the baseline") return "ink-rest";
  const role = ["Parameters", "Gradients", "Optimizer", "Activations", "Cache"].indexOf(name);
  return `ink-${role >= 0 ? role : index % 8}`;
}

/** @param {Element} parent @param {Keyed[]} lines */
function showKeyed(parent, lines) {
  parent.replaceChildren();
  for (const { name, value, ink } of lines) {
    const line = addElement(parent, "div");
    if (ink) addElement(line, "i", ink);
    addElement(line, "span", "", name);
    if (value) addElement(line, "b", "", value);
  }
}

const tooltip = addElement(document.body, "div", "tooltip");
tooltip.hidden = true;

/** @param {SVGElement | HTMLElement} target @param {(event: MouseEvent) => Keyed[]} describe */
function addTooltip(target, describe) {
  target.onpointermove = target.onpointerenter = (event) => {
    showKeyed(tooltip, describe(event));
    tooltip.hidden = false;
    const beside = (/** @type {number} */ pointer, /** @type {number} */ size, /** @type {number} */ room) =>
      `${Math.max(4, pointer + 16 + size < room ? pointer + 16 : pointer - 16 - size)}px`;
    tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
    tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
  };
  target.onpointerleave = () => {
    tooltip.hidden = true;
  };
}

// A picture's place on the page. Its owner sets `draw`, which runs again whenever the width or a choice changes.
class Figure {
  /** @param {HTMLElement} element */
  constructor(element) {
    this.title = element.querySelector("figcaption")?.textContent ?? "";
    this.controls = addElement(element, "div", "controls");
    this.canvas = addElement(element, "div", "canvas");
    this.legend = addElement(element, "div", "legend");
    this.width = 0;
    this.draw = () => {};
  }

  redraw() {
    tooltip.hidden = true;
    this.canvas.replaceChildren();
    this.draw();
  }

  /** @param {number} height */
  addSvg(height) {
    return addShape(this.canvas, "svg", {
      viewBox: `0 0 ${this.width} ${height}`,
      role: "img",
      "aria-label": this.title,
    });
  }

  /** @param {string} text @param {() => void} act */
  addButton(text, act, parent = this.controls) {
    const button = addElement(parent, "button", "", text);
    button.onclick = () => {
      act();
      this.redraw();
    };
    return button;
  }

  /** The first is chosen at the start. @param {string[]} names @param {(index: number) => void} choose */
  addTabs(names, choose) {
    const group = addElement(this.controls, "div", "tabs");
    const press = (/** @type {number} */ chosen) => {
      for (const [index, tab] of [...group.children].entries()) tab.setAttribute("aria-pressed", `${index === chosen}`);
      choose(chosen);
    };
    for (const [index, name] of names.entries()) this.addButton(name, () => press(index), group);
    press(0);
  }
}
