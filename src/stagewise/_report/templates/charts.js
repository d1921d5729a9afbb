{
  const specs = JSON.parse(document.getElementById("specs").textContent);
  const style = JSON.parse(document.getElementById("chart-title").textContent);
  const options = { actions: false, renderer: "svg" };
  const drawn = [...document.querySelectorAll("figure[data-chart]")].map(async (figure) => {
    const name = figure.dataset.chart;
    const caption = figure.querySelector("figcaption span").textContent;
    await vegaEmbed(figure.querySelector(".plot"), { ...structuredClone(specs[name]), description: caption }, options);
    for (const button of figure.querySelectorAll("button")) {
      button.onclick = async () => {
        const format = button.dataset.format;
        const title = { ...style, text: caption };
        const { view } = await vegaEmbed(document.createElement("div"), { ...structuredClone(specs[name]), title, width: 640 }, options);
        const href = await view.toImageURL(format, format === "png" ? 2 : 1);
        Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
      };
    }
  });
  Promise.all(drawn).then(() => (document.body.dataset.drawn = "true"));

  // A chart that was drawn while it was folded away may have had no width. Vega measures it again on a resize.
  const parts = [...document.querySelectorAll("main > details")];
  for (const part of parts) part.ontoggle = () => part.open && dispatchEvent(new Event("resize"));

  let folded = [];
  addEventListener("beforeprint", () => {
    folded = parts.filter((part) => !part.open);
    for (const part of folded) part.open = true;
  });
  addEventListener("afterprint", () => folded.forEach((part) => (part.open = false)));
}
