"""Watch a LLaMA-Factory run. In place of `llamafactory-cli train config.yaml`:

python examples/llamafactory_train.py config.yaml
"""

from llamafactory.train.tuner import run_exp

import stagewise

monitor = stagewise.TrainerMonitor(None)
run_exp(callbacks=[monitor])
if monitor.result:  # only the first process has it
    print(*monitor.result.summary, monitor.result.report, sep="\n")
