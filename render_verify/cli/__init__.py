"""The commands. Only this package prints, prompts and picks exit codes."""

from render_verify.system.host import collect_garbage_rarely

collect_garbage_rarely()  # here, so that it also holds while a command's modules are imported
