"""What `--help` shows: each command's flags in groups, and an example."""

from dataclasses import fields
from typing import Any, NamedTuple

from typer.core import TyperCommand

from stagewise._cli.options import Loading, Reading

# A flag that is in none of these comes first, under "Options".
GROUPS = {
    "Training": "steps lr batch_size lora lora_rank mixed_precision accumulate gradient_checkpointing fsdp steer "
    "patience optimizer schedule lr1 lr2 switch decay noise init",
    "The theory's data": "d prompts length length_power tokens margin u r parts test_prompts",
    "Choosing facts": "limit hold_out",
    "Measuring": "probe_facts probe_pairs probes_per_doubling pairs own_text judge outside spectra",
    "Stopping and resuming": "resume checkpoint_every keep_checkpoint",
    "Loading the model": " ".join(field.name for field in fields(Loading)),
    "Reading the data": " ".join(field.name for field in fields(Reading)),
    "Output for scripts": "require curves as_json",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}


class Help(NamedTuple):
    summary: str
    examples: list[str]


HELP = {
    "run": Help(
        "Fine-tune a model, and see what it learns and when.",
        ["facts.csv --model distilbert/distilgpt2 --out runs/mine", "--resume --out runs/mine --steps 500"],
    ),
    "teach": Help(
        "Teach a model facts that survive rewording.", ["facts.csv --model distilbert/distilgpt2 --out taught"]
    ),
    "score": Help(
        "Measure what one model knows.",
        ["facts.csv --model ./tuned --items replies.csv", "facts.csv --endpoint http://localhost:8080/v1"],
    ),
    "facts": Help("Show how a data file is understood.", ["chats.jsonl", "chats.jsonl --out facts.csv"]),
    "scan": Help(
        "See what was learned when, from saved checkpoints.",
        ['./output chats.jsonl --base ./base-model --require "trained>=0.9"'],
    ),
    "spectrum": Help(
        "Show the singular values of a model's weights.",
        ["./tuned --base distilbert/distilgpt2", "./tuned --data facts.csv"],
    ),
    "edit": Help("Save a model with some singular components removed.", ["./tuned --keep top:0.5 --out ./edited"]),
    "theory": Help("Run the paper's model, and check its five claims.", ["--seeds 4", "--seeds 4 --vary r=1,2.1,4"]),
    "reproduce": Help("Run one of the paper's experiments.", ["counterfact --seed 10"]),
    "report": Help(
        "Compare models or runs, or redraw a report.",
        ["./base-model ./tuned --data facts.csv", "./tuned ./merged model.gguf --data facts.csv", "runs/mine"],
    ),
}


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for example in HELP[str(self.name)].examples:
                formatter.write(f"  stagewise {self.name} {example}\n")
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in ("Arguments", "Options", *GROUPS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                sections["Arguments" if is_argument else _GROUP_OF.get(str(parameter.name), "Options")].append(record)
        for name, records in sections.items():
            if records:
                with formatter.section(name):
                    formatter.write_dl(records)
