"""Runs the cells on standard input, a JSON list, in a real ipykernel. Prints what each one showed."""

import json
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(120)
shown = []


def keep(message):
    content = message["content"]
    shown[-1]["text"] += content.get("text", "") + content.get("ename", "")
    if "data" in content:
        shown[-1]["panel"] = content["data"]


for cell in json.load(sys.stdin):
    shown.append({"text": "", "panel": {}})
    client.execute_interactive(cell, output_hook=keep, timeout=300, stop_on_error=False)
print(json.dumps(shown))
manager.shutdown_kernel(now=True)
