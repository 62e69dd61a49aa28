// The work in hand: which video is open, its actors, undo, and what has been saved.
// `actors` is null while nothing has been said about the video, and an empty list for "no action".

const PATIENCE = 4000; // milliseconds without an answer before a save is shown as failed
const SILENT = "The kernel does not answer. If it is busy, wait for it; if it was restarted, run this cell again.";
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

class Desk {
  videos = []; // {id, labelled, draft}
  classes = [];
  index = 0;
  video = null; // {id, frames, size, tags, original}; `original` is the label, or the proposal once it has come
  player = null;
  actors = null;
  selected = 0;
  busy = true; // opening or finishing a video
  proposing = false;
  writing = false;
  unsaved = false;
  failure = null; // {text, retry}
  notice = "";
  #histories = new Map();
  #lastWrite = Promise.resolve();
  #target = 0;

  constructor(canvas, ask, changed) {
    Object.assign(this, { canvas, ask, changed });
  }

  get actor() {
    return this.actors?.[this.selected];
  }

  get ready() {
    return !this.busy && this.player.shown !== null;
  }

  get history() {
    if (!this.#histories.has(this.video.id)) this.#histories.set(this.video.id, { undo: [], redo: [] });
    return this.#histories.get(this.video.id);
  }

  say(notice) {
    this.notice = notice;
    this.changed();
  }

  async start() {
    const { videos, index, colours, kept } = await this.ask("videos", {});
    Object.assign(this, { videos, colours, kept });
    await this.open(index);
  }

  turn(step) {
    return this.open(clamp(this.#target + step, 0, this.videos.length - 1));
  }

  // Edits that could not be saved are never left behind.
  async open(index) {
    this.#target = index;
    this.busy = true;
    this.changed();
    try {
      if (!this.failure) await this.#lastWrite;
      if (this.unsaved) throw new Error("This video stays open until its edits are saved.");
      const { video, draft, classes, notice } = await this.ask("open", { video: this.videos[index].id });
      if (index !== this.#target) return;
      this.player?.close();
      this.player = new Player(video, this.canvas, this.ask, this.changed);
      const actors = (draft ?? video.original)?.actors ?? null;
      Object.assign(this, { index, video, classes, notice, actors, selected: 0, failure: null, proposing: false });
      Object.assign(this.videos[index], { labelled: Boolean(video.original), draft: Boolean(draft) });
      this.player.seek(this.actor?.start ?? 0);
      if (!draft && !video.original) this.#offerProposal();
    } catch (error) {
      this.#target = this.index;
      this.notice = error.message;
    }
    this.busy = !this.video;
    this.changed();
  }

  // The model may be slow, so the person need not wait for it. Says whether its answer is still of use.
  async #propose() {
    const { video, actors } = this;
    this.proposing = true;
    try {
      const proposal = await this.ask("proposal", { video: video.id });
      Object.assign(video, { original: { actors: proposal.actors }, tags: proposal.tags });
    } catch (error) {
      if (video === this.video) this.notice = `There is no proposal: ${error.message}`;
    }
    if (video !== this.video) return false;
    this.proposing = false;
    this.changed();
    return Boolean(video.original) && actors === this.actors;
  }

  async #offerProposal() {
    if (!(await this.#propose()) || this.videos[this.index].draft) return;
    this.actors = this.video.original.actors;
    if (this.actor && this.player.frame === 0 && !this.player.playing) this.player.seek(this.actor.start);
    this.changed();
  }

  async startOver() {
    if (this.video.original || (await this.#propose())) this.edit(this.video.original.actors, 0);
  }

  edit(actors, selected = this.selected) {
    if (!this.ready || same(actors, this.actors)) return;
    this.history.undo.push(this.#snapshot(this.player.frame));
    this.history.redo = [];
    this.#keep(actors, selected);
  }

  editActor(change) {
    if (this.actor) this.edit(this.actors.with(this.selected, change(this.actor, this.player.frame)));
    else this.say("Draw a box around an actor first.");
  }

  // `from` and `to` are "undo" and "redo", either way round.
  travel(from, to) {
    const step = this.history[from].pop();
    if (!step) return;
    this.history[to].push(this.#snapshot(step.frame));
    this.player.seek(step.frame);
    this.#keep(step.actors, step.selected);
  }

  #snapshot(frame) {
    return { actors: this.actors, selected: this.selected, frame };
  }

  #keep(actors, selected) {
    Object.assign(this, { actors, notice: "", selected: clamp(selected, 0, (actors?.length || 1) - 1) });
    this.#save();
  }

  // A video that is back as it began needs no draft.
  #save(force = false) {
    const { actors, video } = this;
    const draft = video.original && same(actors, video.original.actors) ? null : { actors };
    this.videos[this.index].draft = Boolean(draft);
    this.unsaved = true;
    this.#write("save", { draft, force }, "Not saved", () => this.#save(true));
  }

  async finish(force = false) {
    if (!this.ready) return;
    const nameless = this.actors?.findIndex((actor) => !actor.label);
    if (!this.actors) return this.say("Draw a box, or choose “No action here”, before marking the video as done.");
    if (nameless >= 0) {
      this.selected = nameless;
      return this.say("Give this actor a class before marking the video as done.");
    }
    const { actors, index, videos } = this;
    this.busy = true;
    const done = await this.#write("finish", { actors, force }, "Not marked as done", () => this.finish(true));
    if (done) Object.assign(videos[index], { labelled: true, draft: false });
    if (index !== this.#target) return; // the person has asked for another video meanwhile
    if (!done) {
      this.busy = false;
      return this.changed();
    }
    const waiting = videos.flatMap((video, at) => (video.draft || !video.labelled ? [at] : []));
    await this.open(waiting.find((at) => at > index) ?? waiting[0] ?? index);
    if (!waiting.length) this.say("Every video here is labelled.");
  }

  // Each write is sent at once and holds the whole video, so only the answer to the last one matters.
  #write(kind, content, failed, retry) {
    const settle = (reason, answered = true) => {
      if (write !== this.#lastWrite) return !reason;
      this.failure = reason ? { text: `${failed}: ${reason}`, retry: answered && retry } : null;
      this.writing = !answered;
      this.unsaved &&= Boolean(reason);
      this.changed();
      return !reason;
    };
    const timer = setTimeout(() => settle(SILENT, false), PATIENCE);
    const write = this.ask(kind, { video: this.video.id, ...content })
      .then(() => settle(null), (error) => settle(error.message))
      .finally(() => clearTimeout(timer));
    this.#lastWrite = write;
    this.writing = true;
    this.changed();
    return write;
  }
}
