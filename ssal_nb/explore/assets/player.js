// Shows the kernel's frames of one video on a canvas. `frame` is the playhead, and `shown` is what the canvas holds.

const AHEAD = 48; // frames fetched ahead of the playhead
const BLOCK = 16; // when stepping back they are fetched by the block, since each request then costs a seek
const KEPT_FRAMES = 300;

class Player {
  frame = 0;
  shown = null;
  playing = false;
  fps = 25;
  error = "";
  #jpegs = new Map();
  #backwards = false;
  #fetching = false;
  #painting = false;
  #closed = false;
  #timer;

  constructor(video, canvas, ask, changed) {
    Object.assign(this, { video, canvas, ask, changed });
  }

  seek(frame) {
    frame = clamp(frame, 0, this.video.frames - 1);
    this.#backwards = frame < this.frame && frame > this.frame - BLOCK && !this.playing;
    this.frame = frame;
    this.error = "";
    this.#paint();
    this.#fetch();
    this.changed();
  }

  // Every frame is shown: if they come too slowly, playing slows down.
  play() {
    let due = performance.now();
    const tick = () => {
      const waiting = this.shown !== this.frame;
      if (!waiting) this.seek((this.frame + 1) % this.video.frames);
      due = Math.max(due + (waiting ? 5 : 1000 / this.fps), performance.now());
      this.#timer = setTimeout(tick, due - performance.now());
    };
    this.playing = true;
    tick();
  }

  // Stop on the picture that the person sees.
  pause() {
    clearTimeout(this.#timer);
    this.playing = false;
    this.seek(this.shown ?? this.frame);
  }

  close() {
    clearTimeout(this.#timer);
    this.#closed = true;
  }

  #missing() {
    const between = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
    const ahead = between(this.frame + 1, this.frame + AHEAD);
    const behind = between((Math.floor(this.frame / BLOCK) - 1) * BLOCK, this.frame);
    const wanted = [this.frame, ...(this.#backwards ? behind : ahead)];
    return wanted.filter((frame) => frame >= 0 && frame < this.video.frames && !this.#jpegs.has(frame));
  }

  // One request at a time, so scrubbing never builds a queue.
  async #fetch() {
    if (this.#fetching) return;
    this.#fetching = true;
    for (let frames; !this.#closed && (frames = this.#missing()).length; ) {
      try {
        const { fps, buffers } = await this.ask("frames", { video: this.video.id, frames });
        buffers.forEach((jpeg, i) => this.#jpegs.set(frames[i], new Blob([jpeg], { type: "image/jpeg" })));
        this.fps = fps;
      } catch (error) {
        if (this.#jpegs.has(this.frame)) break; // a fault further on can wait until the playhead is there
        if (frames[0] !== this.frame) continue;
        this.error = error.message;
        this.changed();
        break;
      }
      const nearest = [...this.#jpegs.keys()].sort((a, b) => Math.abs(a - this.frame) - Math.abs(b - this.frame));
      nearest.slice(KEPT_FRAMES).forEach((frame) => this.#jpegs.delete(frame));
      this.#paint(frames[0]);
    }
    this.#fetching = false;
  }

  // While scrubbing outruns the kernel, the frame that has just `arrived` stands in for the playhead's.
  async #paint(arrived) {
    const frame = this.#jpegs.has(this.frame) ? this.frame : arrived;
    if (this.#painting || frame === this.shown || !this.#jpegs.has(frame)) return;
    this.#painting = true;
    const picture = await createImageBitmap(this.#jpegs.get(frame));
    this.#painting = false;
    if (this.#closed) return picture.close();
    if (frame === this.frame || this.shown !== this.frame) {
      Object.assign(this.canvas, { width: picture.width, height: picture.height });
      this.canvas.getContext("2d").drawImage(picture, 0, 0);
      this.shown = frame;
      this.changed();
    }
    picture.close();
    this.#paint();
  }
}
