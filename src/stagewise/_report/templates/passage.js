{
  const byId = (id) => document.getElementById(id);
  const { tokens, steps, losses } = JSON.parse(byId("passage-data").textContent);
  const DARKEST = 8;
  const slider = Object.assign(byId("passage-step"), { max: steps.length - 1, value: steps.length - 1 });
  const show = () => {
    byId("passage-at").textContent = `step ${steps[slider.value].toLocaleString("en")}`;
    [["form", "59 125 196"], ["content", "224 138 30"]].forEach(([name, color], part) =>
      byId(`passage-${name}`).replaceChildren(...tokens.map((text, n) => {
        const loss = losses[slider.value][part][n];
        const span = Object.assign(document.createElement("span"), { textContent: text, title: `${name} loss ${loss}` });
        span.style.background = `rgb(${color} / ${0.8 * Math.min(loss / DARKEST, 1)})`;
        return span;
      })));
  };
  slider.oninput = show;
  addEventListener("pageshow", show);
  show();
}
