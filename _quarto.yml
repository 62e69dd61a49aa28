project:
  type: website
  output-dir: _docs

format:
  html:
    toc: true
    html-math-method: mathml

website:
  title: ssal_nb
  sidebar:
    style: floating
    contents: auto
