"""Logs to every tracker and pushes to a hub, all at a server of its own that counts requests."""

import http.server
import os
import threading

requests = []


class Handler(http.server.BaseHTTPRequestHandler):
    def parse_request(self):
        requests.append(self.raw_requestline)
        self.close_connection = True
        return False


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"
os.environ.update(HF_ENDPOINT=url, WANDB_BASE_URL=url, COMET_URL_OVERRIDE=f"{url}/clientlib/")


def main():
    import comet_ml
    import huggingface_hub
    import mlflow
    import torch
    import wandb
    from common import Model, Slow, step
    from torch.utils.tensorboard import SummaryWriter

    wandb.init(project="p", mode="online").log({"loss": 1})
    comet_ml.start(api_key="k", online=True).log_metric("loss", 1)
    comet_ml.Experiment(api_key="k").log_metric("loss", 1)
    mlflow.set_tracking_uri(url)
    mlflow.set_experiment("e")
    mlflow.log_metric("loss", 1)
    mlflow.MlflowClient(url).create_experiment("other")
    with SummaryWriter("runs") as writer:
        writer.add_scalar("loss", 1)
    repo = huggingface_hub.create_repo("me/model").repo_id
    huggingface_hub.HfApi().upload_file(path_or_fileobj=b"x", path_in_repo="x", repo_id=repo)
    assert not requests, requests

    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.utils.data.DataLoader(Slow(), batch_size=8):
        step(model, optimizer, batch)


main()
