// The two places where the labeller runs. Each gives it `ask(kind, content)`, which promises an answer.

function mount(parent, markup, ask, signal) {
  parent.innerHTML = markup;
  new Controls(parent.querySelector(".ssal-labeller"), ask, signal);
}

// In a notebook, the kernel answers. Every view of the widget hears every answer, so each signs its questions.
function render({ model, el }) {
  const [view, waiting, life] = [Math.random().toString(36).slice(2), new Map(), new AbortController()];
  let asked = 0;
  model.on("msg:custom", ({ id, answer, error }, buffers) => {
    const { resolve, reject } = waiting.get(id) ?? {};
    if (!waiting.delete(id)) return;
    if (error) reject(new Error(error));
    else resolve({ ...answer, buffers });
  });
  const ask = (kind, content) =>
    new Promise((resolve, reject) => {
      const id = `${view}-${asked++}`;
      waiting.set(id, { resolve, reject });
      try {
        model.send({ id, view, kind, content });
      } catch {
        reject(new Error(SILENT));
      }
    });
  mount(el, model.get("markup"), ask, life.signal);
  return () => life.abort();
}

// On a page with no kernel, the answers for one video come with the page, and edits last as long as it does.
function renderTwin(parent, { markup, videos, open, proposal, fps, jpegs }) {
  const bytes = (frame) => Uint8Array.from(atob(jpegs[frame]), (letter) => letter.charCodeAt(0));
  const answers = {
    videos: () => videos,
    open: () => open,
    proposal: () => proposal,
    save: ({ draft }) => Object.assign(open, { draft }),
    finish: ({ actors }) => Object.assign(open, { draft: null, video: { ...open.video, original: { actors } } }),
    frames: ({ frames: [frame] }) => {
      if (frame >= jpegs.length) throw new Error(`This page holds only the first ${jpegs.length} frames.`);
      return { fps, buffers: [bytes(frame)] };
    },
  };
  mount(parent, markup, async (kind, content) => answers[kind](content), new AbortController().signal);
}

export default { render };
