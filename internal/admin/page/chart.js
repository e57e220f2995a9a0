import { span } from "./text.js";

const left = 44, top = 6, bottom = 18;
const windows = [60, 120, 300, 600]; // seconds

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

// roundUp returns a ceiling whose half is a round number too.
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

// Chart draws points {age, value}, oldest first, with ages in seconds.
export class Chart {
  #points = [];
  #pointer;

  constructor(svg, { ceiling, tick, reading }) {
    Object.assign(this, { svg, ceiling, tick, reading });
    svg.addEventListener("pointermove", (event) => this.#point(event.clientX - svg.getBoundingClientRect().left));
    svg.addEventListener("pointerleave", () => this.#point());
    new ResizeObserver(() => this.#draw()).observe(svg);
  }

  show(points) {
    this.#points = points;
    this.#draw();
  }

  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const { width, height } = this.svg.getBoundingClientRect();
    const seconds = windows.find((length) => length >= (this.#points[0]?.age ?? 0)) ?? windows.at(-1);
    const points = this.#points.filter((point) => point.age <= seconds);
    const ceiling = this.ceiling(Math.max(0, ...points.map((point) => point.value)));
    const x = (age) => width - (age / seconds) * (width - left);
    const y = (value) => top + (1 - value / ceiling) * (height - top - bottom);

    const shapes = [0, ceiling / 2, ceiling].flatMap((value) => [
      shape("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, this.tick(value)),
    ]);
    shapes.push(shape("text", { x: left, y: height - 1 }, `${span(seconds)} ago`),
      shape("text", { x: width, y: height - 1, "text-anchor": "end" }, "now"));
    if (points.length) shapes.push(...this.#curve(points, x, y), ...this.#marker(points, x, y, width));
    this.svg.replaceChildren(...shapes);
  }

  #curve(points, x, y) {
    const d = "M" + points.map((point) => `${x(point.age)} ${y(point.value)}`).join("L");
    return [shape("path", { class: "area", d: `${d}V${y(0)}H${x(points[0].age)}Z` }), shape("path", { class: "curve", d })];
  }

  // The marker sits on the newest point, or reads out the one under the pointer.
  #marker(points, x, y, width) {
    const distance = (point) => Math.abs(x(point.age) - (this.#pointer ?? width));
    const point = points.reduce((best, other) => (distance(other) < distance(best) ? other : best));
    const dot = shape("circle", { cx: x(point.age), cy: y(point.value), r: 4.5 });
    if (this.#pointer === undefined) return [dot];
    const before = x(point.age) > width / 2;
    return [dot, shape("text", { class: "reading", x: x(point.age) + (before ? -10 : 10), y: top + 12, "text-anchor": before ? "end" : "start" },
      `${this.reading(point.value)}, ${span(Math.round(point.age))} ago`)];
  }
}
