"""Watch an axolotl run. Put this file on the PYTHONPATH, and add to your config:

    plugins:
      - axolotl_plugin.Stagewise

The report is in `_stagewise`, in the config's `output_dir`.
"""

from axolotl.integrations.base import BasePlugin

import stagewise


class Stagewise(BasePlugin):
    def add_callbacks_post_trainer(self, cfg, trainer):
        return [stagewise.TrainerMonitor(trainer)]
