"""Starts the server that the arguments name, asks it for four tokens, and stops it."""

import json
import subprocess
import sys
import time
import urllib.request

server = subprocess.Popen([*sys.argv[1:], "--host", "127.0.0.1", "--port", "8123"])
if "serve" in sys.argv:
    path, body = "v1/completions", {"prompt": [5, 6, 7], "max_tokens": 4, "ignore_eos": True}
else:
    path = "generate"
    body = {"input_ids": [5, 6, 7], "sampling_params": {"max_new_tokens": 4, "ignore_eos": True}}
request = urllib.request.Request(
    f"http://127.0.0.1:8123/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}
)
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
answer = None
while answer is None and server.poll() is None:
    try:
        answer = json.load(direct.open(request, timeout=300))
    except urllib.error.HTTPError as error:
        answer = {"error": error.read().decode()}
    except OSError:
        time.sleep(0.5)
server.terminate()
server.wait()
print(json.dumps(answer))
