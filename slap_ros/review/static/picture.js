// One view of the frame, with its boxes, in which they can be dragged.

export function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function ordered([x0, y0, x1, y1]) {
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

function place(rect, xyxy) {
  const [x, y, right, bottom] = ordered(xyxy);
  const values = { x, y, width: right - x, height: bottom - y };
  for (const [name, value] of Object.entries(values)) rect.setAttribute(name, value);
  return rect;
}

const REACH = 7; // screen pixels from an edge, within which it is gripped
const LEAST = 6; // that a drag must cover, or it was a click

export class Picture {
  constructor(svg, { onFix, onAdd }) {
    Object.assign(this, { svg, onFix, onAdd });
    svg.addEventListener("pointerdown", (event) => this.asked && event.button === 0 && this.drag(event));
  }

  // Resolves once the frame is on show.
  show(question, region) {
    this.asked = null;
    this.svg.replaceChildren();
    if (!question) return Promise.resolve();
    const [width, height] = question.size;
    const image = shape("image", { href: `frame/${question.id}`, width, height });
    const others = question.others.map((box) => {
      const kind = box.origin.startsWith("person") ? "answered" : box.ignore ? "ignored" : "";
      return place(shape("rect", { class: kind }), box.xyxy);
    });
    this.asked = shape("rect", { class: "asked" });
    this.move(question.xyxy);
    this.svg.setAttribute("viewBox", region.join(" "));
    this.svg.append(image, ...others, this.asked);
    return new Promise((done) => ["load", "error"].forEach((name) => image.addEventListener(name, done)));
  }

  move(xyxy) {
    this.xyxy = xyxy;
    place(this.asked, xyxy);
  }

  drag(down) {
    const screen = this.svg.getScreenCTM();
    const at = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(screen.inverse());
      return [x, y];
    };
    const start = at(down), box = this.xyxy, reach = REACH / screen.a;
    const isOnBox = start.every((value, axis) => value > box[axis] - reach && value < box[axis + 2] + reach);
    const edges = box.map((value, index) => Math.abs(start[index % 2] - value) < reach);
    const moving = edges.includes(true) ? edges : edges.map(() => true);
    const drawn = isOnBox ? null : this.svg.appendChild(shape("rect", { class: "answered" }));

    const listening = new AbortController();
    const on = (name, handler) => this.svg.addEventListener(name, handler, { signal: listening.signal });
    const finish = () => (listening.abort(), drawn?.remove());
    this.svg.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      const now = at(event);
      if (drawn) place(drawn, [...start, ...now]);
      else this.onFix(ordered(box.map((value, i) => value + moving[i] * (now[i % 2] - start[i % 2]))));
    });
    on("pointercancel", finish);
    on("pointerup", (event) => {
      finish();
      const isDrag = at(event).every((value, axis) => Math.abs(value - start[axis]) * screen.a > LEAST);
      if (drawn && isDrag) this.onAdd(ordered([...start, ...at(event)]));
    });
  }
}
