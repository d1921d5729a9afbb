{
  const specs = JSON.parse(document.getElementById("specs").textContent);
  const drawn = [...document.querySelectorAll("figure[data-chart]")].map(async (figure) => {
    const name = figure.dataset.chart;
    const { view } = await vegaEmbed(figure.querySelector(".plot"), specs[name], { actions: false, renderer: "svg" });
    for (const button of figure.querySelectorAll("button")) {
      button.onclick = async () => {
        const format = button.dataset.format;
        const href = await view.toImageURL(format, format === "png" ? 2 : 1);
        Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
      };
    }
  });
  Promise.all(drawn).then(() => (document.body.dataset.drawn = "true"));
}
