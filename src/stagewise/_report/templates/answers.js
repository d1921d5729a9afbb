{
  const PAGE = 25;
  const byId = (id) => document.getElementById(id);
  const { rows, outcomes } = JSON.parse(byId("answer-data").textContent);
  for (const row of rows) {
    row.tags = [row.group, row.known && "known before training", row.answer_in_prompt && "answer in the prompt"].filter(Boolean);
    row.text = [row.prompt, row.lead ?? "", row.where ?? "", row.source?.place ?? "", row.kind ?? "", row.reply ?? "", ...row.answers, ...row.said.map((said) => said[2])].join("\n").toLowerCase();
    // A fact that was not asked for has no grade, and goes by how it was completed.
    row.outcome = row.grade ?? row.said.at(-1)[1].replace("wrong", "fluent");
    row.right = ["right", "correct"].includes(row.outcome);
  }

  // Strings given to append() become text nodes, so nothing in the data is ever read as markup.
  const element = (tag, className, ...children) => {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  };
  const chip = ([step, outcome, text]) =>
    element("span", `said ${outcome}`, element("small", "", String(step)), text.replaceAll("\n", "⏎"));
  const source = ({ place, passage, has_answer }) =>
    element("details", "source",
      element("summary", "", `${has_answer ? "Source" : "Closest passage"}: ${place}`), element("blockquote", "", passage));
  const tableRow = (row) =>
    element("tr", "",
      element("td", "", row.prompt, row.lead === null ? " " : `${row.prompt && " → "}${row.lead}`, element("b", "", row.answers.join(" or ")),
        element("div", "tags", [row.where, row.kind, ...row.tags].filter(Boolean).join(" · ")),
        row.source ? source(row.source) : ""),
      element("td", "",
        element("div", "reply", element("span", `outcome ${row.outcome}`, outcomes[row.outcome]),
          element("bdi", "", (row.reply ?? row.said.at(-1)[2]).replaceAll("\n", "⏎") || "(nothing)")),
        row.reason ? element("div", "tags", row.reason) : "",
        row.said.length ? element("div", "history", "by step: ", ...row.said.map(chip)) : ""));

  // The choices are kept in the browser's history, so that Back returns to them.
  const controls = ["search", "group", "outcome"].map(byId);
  let limit = PAGE;
  const show = (most = limit) => {
    const [search, group, outcome] = controls.map((control) => control.value);
    const words = search.toLowerCase().split(/\s+/);
    const found = rows.filter((row) =>
      words.every((word) => row.text.includes(word)) && (!group || row.tags.includes(group)) &&
      (!outcome || (outcome === "missed" ? !row.right : row.outcome === outcome)));
    byId("answers").tBodies[0].replaceChildren(...found.slice(0, most).map(tableRow));
    byId("matches").textContent = `${found.length} of ${rows.length}`;
    byId("more").hidden = found.length <= most;
  };
  const keep = () => history.replaceState({ values: controls.map((control) => control.value), limit }, "");
  const restore = () => {
    history.state?.values.forEach((value, n) => (controls[n].value = value));
    limit = history.state?.limit ?? limit;
    show();
  };
  for (const control of controls) control.oninput = () => { limit = PAGE; show(); keep(); };
  byId("more").onclick = () => { limit += 4 * PAGE; show(); keep(); };
  addEventListener("pageshow", restore);
  addEventListener("hashchange", keep);
  addEventListener("beforeprint", () => show(Infinity));
  addEventListener("afterprint", () => show());
  restore();
}
