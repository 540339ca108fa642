"""`python -m helpers.ranks.torchrun ...` is torchrun for one node, with its store on loopback alone.

It also works on Windows, where torchrun itself stops for lack of libuv.
"""

import signal
import sys

from torch.distributed.run import parse_args, run

from helpers.ranks import without_libuv
from helpers.ranks.launching import loopback_store

if __name__ == "__main__":
    # torchrun asks for a multi-tenant store, and so joins one that its process already serves on that port.
    store = loopback_store(multi_tenant=True)
    job = parse_args(["--master-addr=127.0.0.1", f"--master-port={store.port}", *sys.argv[1:]])
    job.signals_to_handle = ",".join(
        name for name in job.signals_to_handle.split(",") if hasattr(signal, name)
    )
    if without_libuv.is_needed():
        without_libuv.switch_off()
        job.training_script_args[:0] = [*["-m"] * job.module, job.training_script]
        job.module, job.training_script = True, without_libuv.__name__
    run(job)
