"""python -m brink: looks after what recorders left behind."""

import argparse
import sys
from pathlib import Path

from brink import npz
from brink.client import Client
from brink.delivery import Delivery, Rejected
from brink.errors import BrinkError
from brink.problems import printable
from brink.spool import Folder, Spool


def main() -> int:
    parser = argparse.ArgumentParser("python -m brink", description="Look after what recorders left behind.")
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("spool", help="list the batches that wait for a server")
    sending = commands.add_parser("send", help="send the batches that were recorded for the server at BRINK_URL")
    sending.add_argument("--recorded-for", metavar="URL", help="send those recorded for this address instead")
    for command in (listing, sending):
        command.add_argument("--spool", metavar="DIR", help="default: BRINK_SPOOL, or ~/.local/state/brink/spool")
    recovering = commands.add_parser("recover", help="make an .npz log of what a killed process had recorded")
    recovering.add_argument("partial", type=Path, nargs="+", metavar="NAME.npz.partial")
    arguments = parser.parse_args()
    try:
        if arguments.command == "send":
            return send(Spool(arguments.spool), Client(), arguments.recorded_for)
        if arguments.command == "spool":
            show(Spool(arguments.spool))
        else:
            for partial in arguments.partial:
                print(npz.finish(partial))
    except (BrinkError, OSError, ValueError) as error:
        complain(str(error))
        return 1
    return 0


def show(spool: Spool) -> None:
    folders = list(spool.folders())
    for folder in folders:
        counts = f"{len(folder.batches())} batches waiting, {len(folder.refused())} refused, {folder.size():,} bytes"
        print(printable(f"{folder.target.model} at {folder.target.url}: {counts}, in {folder.path}"))
    if not folders:
        print(f"Nothing waits in {spool.root}.")


def send(spool: Spool, client: Client, recorded_for: str | None) -> int:
    """Send to the client's server alone: its token is not for the other addresses that the spool may name."""
    complete = True
    for folder in spool.folders():
        if folder.target.url != (recorded_for or client.ingest_url).rstrip("/"):
            complete = False
            complain(f"{folder.path} is for {folder.target.url}: set BRINK_URL to that, or name it in --recorded-for")
        elif not folder.acquire():
            print(printable(f"{folder.path} is being sent by a running process."))
        else:
            try:
                complete &= drain(folder, client)
            finally:
                folder.release()
    return 0 if complete else 1


def drain(folder: Folder, client: Client) -> bool:
    delivery = Delivery(client.model(folder.target.model), folder.target.settings, folder.target.keyed)
    paths, sent = folder.batches(), 0
    for path in paths:
        try:
            delivery.send_file(path)
            sent += 1
        except BrinkError as error:
            complain(f"{path}: {error}")
            if not isinstance(error, Rejected):
                break
    print(printable(f"Sent {sent} of {len(paths)} batches to {folder.target.model}."))
    return sent == len(paths)


def complain(message: str) -> None:
    print(f"brink: {printable(message)}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
