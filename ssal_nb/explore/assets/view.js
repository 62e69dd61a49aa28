// Draws a `Desk`. Names from the user's files only ever become text nodes.

const GRIPS = ["n", "e", "s", "w", "nw", "ne", "se", "sw"];
const percent = (share) => `${100 * share}%`;

function element(tag, className, { data = {}, style = {}, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), { className }, properties);
  Object.assign(node.dataset, data);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  node.append(...children);
  return node;
}

class View {
  classes = []; // the run's, and then any that so far only this video has
  #drawnFrom = {};

  constructor(root) {
    this.root = root;
    this.parts = Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
  }

  // `actors` and `selected` are the desk's, or what a drag under way would make of them.
  draw(desk, { actors, selected } = desk) {
    const { root, parts } = this;
    const { video, player, failure } = desk;
    parts.notice.textContent = desk.notice || (video ? this.#hint(desk) : "Working…");
    parts.notice.classList.toggle("ssal-said", Boolean(desk.notice));
    if (!video) return;

    const entry = desk.videos[desk.index];
    const state = entry.draft ? "draft" : entry.labelled ? "labelled" : actors ? "proposal" : "empty";
    const saved = failure ? "failed" : desk.writing ? "saving" : "saved";
    const working = desk.busy || desk.proposing || (player.shown !== player.frame && !player.error);
    Object.assign(root.dataset, { video: video.id, shown: player.shown ?? "", state, saved, working });
    root.style.setProperty("--ratio", video.size[0] / video.size[1]);
    root.style.setProperty("--playhead", (player.frame + 0.5) / video.frames);

    const draft = entry.labelled ? "Changed, not yet done" : "Draft";
    parts.state.textContent = { draft, labelled: "Labelled", proposal: "Proposal", empty: "To do" }[state];
    const rest = desk.kept ? (entry.draft ? "Draft saved" : "") : "This copy saves nothing";
    parts.saved.textContent = { failed: "Not saved", saving: "Saving…", saved: rest }[saved];
    parts.failure.hidden = !failure && !player.error;
    parts.reason.textContent = failure?.text ?? player.error;
    parts.retry.hidden = !failure?.retry;
    parts.play.textContent = player.playing ? "Pause" : "Play";
    parts.position.textContent = `${player.frame} / ${video.frames - 1}`;
    parts.none.ariaPressed = actors?.length === 0;
    parts.nothing.hidden = actors?.length !== 0;
    parts.key.ariaPressed = Boolean(desk.actor && hasKey(desk.actor, player.frame));
    for (const name of ["undo", "redo"]) parts[name].ariaDisabled = !desk.history[name].length;

    actors ??= [];
    const classes = [...new Set([...desk.classes, ...actors.map((actor) => actor.label).filter(Boolean)])];
    const colour = (name) => desk.colours[classes.indexOf(name) % desk.colours.length] ?? "#d0d0d0";
    const [chosen, typed] = [actors[selected]?.label, parts.name.value.trim().toLowerCase()];
    this.classes = classes;
    this.#ifChanged("videos", [desk.index, entry.labelled, entry.draft, desk.busy], () => this.#videos(desk));
    this.#ifChanged("classes", [JSON.stringify(classes), chosen, typed], () => this.#classes(colour, chosen, typed));
    this.#ifChanged("lanes", [video, selected, ...actors], () => this.#lanes(actors, selected, colour, video));
    this.#ifChanged("boxes", [video, selected, player.shown, ...actors], () =>
      this.#boxes(actors, selected, colour, video, player.shown));
  }

  // A name that differs from a class only by its capitals means that class.
  classNamed(name) {
    return this.classes.includes(name) ? name : this.classes.find((each) => each.toLowerCase() === name.toLowerCase());
  }

  #ifChanged(part, inputs, redraw) {
    const old = this.#drawnFrom[part];
    if (old?.length !== inputs.length || inputs.some((input, i) => input !== old[i])) redraw();
    this.#drawnFrom[part] = inputs;
  }

  #hint({ actor, actors, player, proposing }) {
    const typed = this.parts.name.value.trim();
    if (typed && !this.classNamed(typed)) return `Enter makes “${typed}” a new class.`;
    if (this.root.classList.contains("ssal-adding")) return "Drag around the new actor.";
    if (!actors && proposing) return "The model is looking at this video. You need not wait for it.";
    if (!actors) return "Drag around an actor, on the frame where the action starts.";
    if (!actor) return "Done confirms that nothing happens in this video.";
    if (!actor.label) return "Choose this actor's class.";
    if (!isPresent(actor, player.frame)) return "No action on this frame. “Start here” or “End here” changes that.";
    return "Move or resize a box on any frame to make a key frame. Drag elsewhere for another actor.";
  }

  #videos({ videos, index }) {
    const menu = this.parts.videos;
    videos.forEach(({ id, labelled, draft }, at) => {
      const text = `${draft ? "✎" : labelled ? "✓" : "○"} ${id}`;
      const option = menu.options[at] ?? menu.appendChild(new Option());
      if (option.textContent !== text) option.textContent = text;
    });
    menu.selectedIndex = index;
    this.parts.count.textContent = `${videos.filter((video) => video.draft || !video.labelled).length} to do`;
  }

  #classes(colour, chosen, typed) {
    const buttons = this.classes.map((name, at) => {
      const look = { title: name, ariaPressed: name === chosen, hidden: !name.toLowerCase().includes(typed) };
      const key = at < 9 ? [element("kbd", "", {}, at + 1)] : [];
      const style = { "--colour": colour(name) };
      return element("button", "", { ...look, style, data: { name } }, element("span", "ssal-name", {}, name), ...key);
    });
    this.parts.classes.replaceChildren(...buttons);
  }

  #lanes(actors, selected, colour, { frames }) {
    const lanes = actors.map(({ label, start, end, keys }, actor) => {
      const places = new Map(keys.map(([frame]) => [Math.round((300 * frame) / frames), frame])); // as many as fit
      const marks = [...places.values()].map((frame) =>
        element("i", "ssal-key", { data: { frame }, style: { left: percent((frame + 0.5) / frames) } }));
      const style = { left: percent(start / frames), width: percent((end - start) / frames) };
      const ends = ["start", "end"].map((grip) => element("i", "", { data: { grip } }));
      const span = element("div", "ssal-span", { style, title: `Frames ${start} to ${end - 1}` }, ...ends);
      const name = element("span", "ssal-name", { title: label }, label || "no class");
      const look = { data: { actor }, style: { "--colour": colour(label) }, ariaCurrent: actor === selected };
      return element("div", "ssal-lane", look, name, element("div", "ssal-track", {}, span, ...marks));
    });
    this.parts.lanes.replaceChildren(...lanes);
  }

  // Boxes belong to the picture on the canvas. Small ones lie on top, so that each can be reached.
  #boxes(actors, selected, colour, { size: [width, height] }, frame) {
    const boxes = actors.flatMap((each, actor) => {
      if (frame === null || !isPresent(each, frame)) return [];
      const [x1, y1, x2, y2] = boxAt(each, frame).map((side, i) => side / (i % 2 ? height : width));
      const place = { left: percent(x1), top: percent(y1), width: percent(x2 - x1), height: percent(y2 - y1) };
      const area = (x2 - x1) * (y2 - y1);
      const style = { ...place, "--colour": colour(each.label), "z-index": Math.round(1000 - 999 * area) };
      const look = { style, data: { actor, grip: "move", key: hasKey(each, frame) }, ariaCurrent: actor === selected };
      const caption = element("span", y1 < 0.06 ? "ssal-inside" : "", {}, each.label || "no class");
      return [element("div", "ssal-box", look, caption, ...GRIPS.map((grip) => element("i", "", { data: { grip } })))];
    });
    this.parts.boxes.replaceChildren(...boxes);
  }
}
