{
  const PAGE = 25;
  const byId = (id) => document.getElementById(id);
  const { rows } = JSON.parse(byId("answer-data").textContent);
  for (const row of rows) {
    row.tags = [row.group, row.known && "known before training", row.answer_in_prompt && "answer in the prompt"].filter(Boolean);
    row.text = [row.prompt, row.kind, ...row.answers, ...row.said.map((said) => said[2])].join("\n").toLowerCase();
  }

  // Strings given to append() become text nodes, so nothing in the data is ever read as markup.
  const element = (tag, className, ...children) => {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  };
  const chip = ([step, outcome, text]) =>
    element("span", `said ${outcome}`, element("small", "", String(step)), text.replaceAll("\n", "⏎"));
  const tableRow = (row) =>
    element("tr", "",
      element("td", "", row.prompt, row.lead === null ? " " : ` → ${row.lead}`, element("b", "", row.answers.join(" or ")),
        element("div", "tags", [row.kind, ...row.tags].join(" · "))),
      element("td", "", ...row.said.map(chip)));

  let limit = PAGE;
  const show = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const filter = byId("filter").value;
    const found = rows.filter((row) =>
      words.every((word) => row.text.includes(word)) &&
      (!filter || row.tags.includes(filter) || row.said.at(-1)[1] === filter));
    byId("answers").tBodies[0].replaceChildren(...found.slice(0, limit).map(tableRow));
    byId("matches").textContent = `${found.length} of ${rows.length}`;
    byId("more").hidden = found.length <= limit;
  };
  byId("search").oninput = byId("filter").onchange = () => { limit = PAGE; show(); };
  byId("more").onclick = () => { limit += 4 * PAGE; show(); };
  show();
}
