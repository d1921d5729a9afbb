{
  const specs = JSON.parse(document.getElementById("specs").textContent);
  const style = JSON.parse(document.getElementById("chart-title").textContent);
  const options = { actions: false, renderer: "svg" };
  const drawn = [...document.querySelectorAll("figure[data-chart]")].map(async (figure) => {
    const name = figure.dataset.chart;
    await vegaEmbed(figure.querySelector(".plot"), structuredClone(specs[name]), options);
    for (const button of figure.querySelectorAll("button")) {
      button.onclick = async () => {
        const format = button.dataset.format;
        const title = { ...style, text: figure.querySelector("figcaption span").textContent };
        const { view } = await vegaEmbed(document.createElement("div"), { ...structuredClone(specs[name]), title, width: 640 }, options);
        const href = await view.toImageURL(format, format === "png" ? 2 : 1);
        Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
      };
    }
  });
  Promise.all(drawn).then(() => (document.body.dataset.drawn = "true"));
}
