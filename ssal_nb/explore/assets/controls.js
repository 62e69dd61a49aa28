// Turns the mouse and the keyboard into edits of a `Desk`.

const SLOP = 4; // screen pixels that a press may wander and still be a click
const KEYS = {
  " ": "play", Home: "first", End: "last", ArrowUp: "earlierKey", ArrowDown: "laterKey",
  PageUp: "previous", PageDown: "next", ",": "previous", ".": "next",
  a: "add", s: "select", Delete: "remove", Backspace: "remove", k: "key", i: "start", o: "end", c: "name",
  n: "none", Enter: "done", f: "fullscreen", "?": "help", Escape: "cancel",
};
const REPEATING = ["earlierKey", "laterKey", "previous", "next"]; // a held Enter must not finish video after video
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Controls {
  #drag = null; // {follow, preview, moved, from}; `follow` gives the edit that the pointer's place amounts to

  constructor(root, ask, signal) {
    this.root = root;
    this.view = new View(root);
    const { parts } = this.view;
    const desk = (this.desk = new Desk(parts.canvas, ask, () => this.view.draw(desk, this.#drag?.preview)));
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal });

    on(root, "keydown", (event) => this.#key(event));
    on(root, "keyup", (event) => event.stopPropagation());
    on(root, "click", (event) => this.#click(event));
    on(root, "pointermove", (event) => this.#move(event));
    on(root, "pointerup", () => this.#release());
    on(root, "pointercancel", () => this.#act("cancel"));
    on(parts.screen, "pointerdown", (event) => this.#press(event, this.#onPicture));
    on(parts.timeline, "pointerdown", (event) => this.#press(event, this.#onTimeline));
    on(parts.name, "input", desk.changed);
    on(parts.videos, "change", () => {
      this.#focus();
      desk.open(parts.videos.selectedIndex);
    });
    on(window, "beforeunload", (event) => desk.unsaved && event.preventDefault());
    signal.addEventListener("abort", () => desk.player?.close());
    desk.start().catch((error) => desk.say(error.message));
  }

  #focus() {
    this.root.focus({ preventScroll: true });
  }

  #act(name) {
    const { desk, root } = this;
    const { player, actor, actors } = desk;
    const { parts } = this.view;
    if (name === "previous" || name === "next") return desk.turn(name === "next" ? 1 : -1);
    if (desk.busy) return;
    const keys = actor ? [actor.start, ...actor.keys.map(([frame]) => frame), actor.end - 1] : [];
    const actions = {
      play: () => (player.playing ? player.pause() : player.play()),
      first: () => this.#seek(0),
      last: () => this.#seek(Infinity),
      earlierKey: () => this.#seek(keys.findLast((frame) => frame < player.frame) ?? player.frame),
      laterKey: () => this.#seek(keys.find((frame) => frame > player.frame) ?? player.frame),
      add: () => root.classList.toggle("ssal-adding"),
      select: () => (desk.selected = (desk.selected + 1) % (actors?.length || 1)),
      remove: () => actor && desk.edit(actors.length > 1 ? actors.toSpliced(desk.selected, 1) : null),
      key: () => desk.editActor(withKeyToggled),
      start: () => desk.editActor(startingAt),
      end: () => desk.editActor(endingAt),
      name: () => parts.name.focus({ preventScroll: true }),
      none: () => desk.edit(actors?.length === 0 ? null : []),
      done: () => this.#finish(),
      undo: () => desk.travel("undo", "redo"),
      redo: () => desk.travel("redo", "undo"),
      startOver: () => desk.startOver(),
      retry: () => desk.failure.retry(),
      fullscreen: () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen()),
      help: () => (parts.help.hidden = !parts.help.hidden),
      cancel: () => this.#endDrag(),
    };
    actions[name]();
    desk.changed();
  }

  // A class that was typed and not entered would be lost.
  #finish() {
    const { name } = this.view.parts;
    if (!name.value.trim()) return this.desk.finish();
    name.focus({ preventScroll: true });
    this.desk.say(`First press Enter to use the class “${name.value.trim()}”, or Escape to drop it.`);
  }

  #seek(frame) {
    const { player } = this.desk;
    if (player.playing) player.pause();
    player.seek(frame);
  }

  #setClass(name) {
    const label = this.view.classNamed(name) ?? name;
    this.view.parts.name.value = "";
    this.desk.notice = "";
    if (name) this.desk.editActor((actor) => ({ ...actor, label }));
    this.desk.changed();
  }

  // Focus goes back to the root, as a button that is redrawn would drop it, and Jupyter would get the keys.
  #click({ target, detail }) {
    const button = target.closest("button");
    if (!button) return;
    this.#focus();
    if (button.dataset.act === "done" && detail > 1) return; // a double click must not finish the next video too
    if (button.dataset.act) this.#act(button.dataset.act);
    else this.#setClass(button.dataset.name);
  }

  #key(event) {
    event.stopPropagation();
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const { target } = event;
    if (target === this.view.parts.name) {
      if (event.isComposing || (key !== "Enter" && key !== "Escape")) return;
      this.#focus();
      this.#setClass(key === "Enter" ? target.value.trim().normalize() : "");
    } else {
      const itsOwn = target.matches("select") || (target.matches("button") && (key === "Enter" || key === " "));
      const action = !itsOwn && this.#shortcut(key, event);
      if (!action) return;
      this.#focus();
      if (!this.#drag || key === "Escape") action();
    }
    event.preventDefault();
  }

  #shortcut(key, { ctrlKey, metaKey, altKey, shiftKey, repeat }) {
    const { desk } = this;
    const [arrow, nothing] = [ARROWS[key], () => {}];
    if (!desk.video) return null;
    if (ctrlKey || metaKey) {
      if (key === "z" || key === "y") return () => this.#act(key === "y" || shiftKey ? "redo" : "undo");
      return key === "s" ? nothing : null;
    }
    if (altKey) {
      const nudged = (actor, at) => dragged(boxAt(actor, at), shiftKey ? "se" : "move", arrow, desk.video.size);
      return arrow && (() => desk.editActor((actor, at) => withKey(actor, at, nudged(actor, at))));
    }
    if (arrow?.[0]) return () => this.#seek(desk.player.frame + arrow[0] * (shiftKey ? 10 : 1));
    if (/^[1-9]$/.test(key)) return () => this.#setClass(this.view.classes[key - 1] ?? "");
    if (!KEYS[key]) return null;
    const byHabit = key === "Enter" && shiftKey;
    return byHabit || (repeat && !REPEATING.includes(KEYS[key])) ? nothing : () => this.#act(KEYS[key]);
  }

  #press(event, begin) {
    if (event.button !== 0 || event.target.closest(".ssal-failure, .ssal-help")) return;
    event.preventDefault();
    this.#focus();
    const follow = !this.desk.busy && begin.call(this, event);
    if (follow) {
      this.#drag = { follow, from: [event.clientX, event.clientY] };
      this.root.setPointerCapture(event.pointerId);
    }
    this.desk.changed();
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag) return;
    drag.moved ||= Math.hypot(event.clientX - drag.from[0], event.clientY - drag.from[1]) >= SLOP;
    if (drag.moved) drag.preview = drag.follow(event);
    this.desk.changed();
  }

  #release() {
    if (!this.#drag) return;
    const { preview } = this.#drag;
    this.#endDrag();
    if (preview) this.desk.edit(preview.actors, preview.selected);
    this.desk.changed();
  }

  #endDrag() {
    this.#drag = null;
    this.root.classList.remove("ssal-adding");
  }

  // The actor under the pointer becomes the selected one. Gives the part of it that is held.
  #take({ target }) {
    const held = target.closest("[data-actor]");
    if (held) this.desk.selected = Number(held.dataset.actor);
    return target.dataset.grip;
  }

  #onPicture(event) {
    const { desk } = this;
    if (!desk.ready) return null;
    desk.player.pause();
    const { size, frames } = desk.video;
    const { frame } = desk.player;
    const pixel = ({ clientX, clientY }) => {
      const { left, top, width, height } = this.view.parts.canvas.getBoundingClientRect();
      return [((clientX - left) / width) * size[0], ((clientY - top) / height) * size[1]];
    };
    const adding = this.root.classList.contains("ssal-adding");
    const redrawing = event.shiftKey && desk.actor && !adding;
    const grip = !adding && !redrawing && this.#take(event);
    const [actors, from] = [desk.actors ?? [], pixel(event)];
    const selected = grip || redrawing ? desk.selected : actors.length;
    const actor = actors[selected] ?? { label: this.#likelyClass(), start: frame, end: frames, keys: [] };
    const before = grip ? boxAt(actor, frame) : [...from, ...from];
    return (now) => {
      const box = dragged(before, grip || "se", pixel(now).map((place, i) => place - from[i]), size);
      return { actors: actors.toSpliced(selected, 1, withKey(actor, frame, box)), selected };
    };
  }

  // A class is filled in only when there is no choice.
  #likelyClass() {
    const { video, classes } = this.desk;
    return [video.tags, classes].find((names) => names.length === 1)?.[0] ?? "";
  }

  #onTimeline(event) {
    const { desk } = this;
    const grip = this.#take(event);
    if (!event.target.closest(".ssal-track")) return null;
    const { actor, actors, selected } = desk;
    const { frames } = desk.video;
    const under = ({ clientX }) => {
      const { left, width } = this.view.parts.ruler.getBoundingClientRect();
      return clamp(Math.floor(((clientX - left) / width) * frames), 0, frames - 1);
    };
    const edge = grip && (grip === "start" ? actor.start : actor.end - 1);
    this.#seek(edge ?? Number(event.target.dataset.frame ?? under(event)));
    return (now) => {
      this.#seek(under(now));
      const spanned = grip === "start" ? startingAt : endingAt;
      return grip && { actors: actors.with(selected, spanned(actor, under(now))), selected };
    };
  }
}
