"""Takes each ordering rule out of the engine in turn, and expects the simulation to notice.

Usage: mutations.py BUILD_FOLDER [PART_OF_A_RULE]. The source tree is not changed."""

import json
import pathlib
import re
import shlex
import subprocess
import sys
import tempfile

ENGINE = pathlib.Path(__file__).resolve().parents[2] / "blockd/store/disk/engine"
CUTS = 30000

# The rule, the file that keeps it, and the code with and without it. Spacing does not count.
RULES = [
    ("new data is durable before its record", "io/write.c",
     "piece, TRANSFER_DURABLE_WRITE,", "piece, TRANSFER_WRITE,"),
    ("copied data is durable before its record", "io/rewrite.c",
     "piece, TRANSFER_DURABLE_WRITE,", "piece, TRANSFER_WRITE,"),
    ("a record is durable before its write is answered", "io/write.c",
     "piece->ticket = change_entry_locked(", "change_entry_locked("),
    ("a record is durable before its discard is answered", "io/zero.c",
     "piece->ticket = journal_ticket_locked(&piece->transfer.disk->journal);", ""),
    ("an overwrite waits for its entry's record", "io/direct.c",
     "piece->ticket = MAX(piece->ticket, ticket);", ""),
    ("an overwrite reads its entry again after the references", "io/direct.c",
     ".own != entry.own)", ".own != entry.own && false)"),
    ("a bounced overwrite waits for its entry's record", "io/write.c",
     "piece->ticket = MAX(piece->ticket, plan.spot.leaf->ticket);", ";"),
    ("a record is durable before its change of the directory returns", "objects.c",
     "r = r ?: journal_commit(disk, &ring);", ""),
    ("the journal is written durably", "journal.c",
     "TRANSFER_DURABLE_WRITE", "TRANSFER_WRITE"),
    ("without O_DIRECT, a durable write is followed by a flush", "transfer.c",
     "!needs_flush ||", "true ||"),
    ("a flush waits for one that begins after it", "transfer.c",
     "disk->flusher.begun + 1",
     "disk->flusher.begun + list_is_empty(&disk->flusher.batcher.waiting)"),
    ("a failed flush fails the pool", "transfer.c",
     'disk_fail(disk, task->status, "cannot flush");', ";"),
    ("a write whose cluster was taken away is done again", "io/write.c",
     "if (entry.own != piece->own)", "if (!entry.own)"),
    ("writes wait for a bounced write to their entry", "io/write.c",
     "plan->index, plan->index + 1))", "plan->index, plan->index))"),
    ("discards wait for a bounced write to their entry", "io/zero.c",
     "index, howmany(end, DISK_CLUSTER_BYTES)))", "index, index))"),
    ("a bounced write leaves the other sectors of a block alone", "io/write.c",
     "is_in_place ? disk->device.sector_bytes : BLOCK_BYTES", "BLOCK_BYTES"),
    ("blocks are copied only after a snapshot has settled", "io/write.c",
     "plan->bounces && object->unsettled_shares", "false"),
    ("a cluster is not overwritten while it is being merged", "io/write.c",
     "space_hold(&disk->space, plan->entry.own);", "",
     "retire_cluster_locked(disk, piece->own);", ""),
    ("a snapshot waits for the overwrites before it", "objects.c",
     "readers_await(&disk->readers, ring, SETTLE_POLL_NS);", ""),
    ("a snapshot flushes the overwrites before it", "objects.c",
     "return flush_run(disk, ring);", "return 0;"),
    ("a cluster is freed only once its record is durable", "reclaim.c",
     "journal_commit(disk, ring);", ""),
    ("a cluster is freed only once its IO has ended", "reclaim.c",
     "readers_await(&disk->readers, ring, POLL_NS);", ""),
    ("a fold waits for the first writes before it", "fold.c",
     "readers_await(&turn->disk->readers, turn->ring, READERS_POLL_NS);", ""),
    ("folded blocks are durable before their record", "fold.c",
     "TRANSFER_DURABLE_WRITE", "TRANSFER_WRITE"),
    ("a checkpoint has each node as it was when the checkpoint began", "checkpoint.c",
     "leave_image_locked(disk, node);", ";"),
    ("pages are durable before the superblocks", "checkpoint.c",
     "r = r ?: flush_run(run->disk, run->ring);", ""),
    ("a new end mark is durable before the superblocks", "checkpoint.c",
     "write_end_mark(&run) ?: write_pages(&run) ?: write_superblocks(&run)",
     "write_pages(&run) ?: write_superblocks(&run) ?: write_end_mark(&run)"),
    ("each superblock is durable before the next step", "checkpoint.c",
     "metadata_transfer(TRANSFER_DURABLE_WRITE, superblock,",
     "metadata_transfer(TRANSFER_WRITE, superblock,"),
    ("old pages are reused only after both superblocks", "checkpoint.c",
     "begin(&run);", "begin(&run); while (free_some_pages(&run));"),
    ("the journal is reused only after both superblocks", "checkpoint.c",
     "begin(&run);", "begin(&run); disk->journal.start = run.journal_start;"),
    ("a start flushes what a killed process has left", "open/open.c",
     "is_writable ? flush_run(opening->disk, &opening->ring) : 0", "is_writable ? 0 : 0"),
    ("a start brings the second superblock up to date", "open/superblock.c",
     "if (r < 0 || memcmp(", "if (true || memcmp("),
    ("a start completes the second copy of the journal", "open/replay.c",
     "if (has_first != has_second)", "if (false)"),
    ("a start erases the rest of a torn batch", "open/replay.c",
     "r = r ?: erase_strays(&replay);", ""),
    ("a start stores a loss before it reuses clusters", "open/open.c",
     "return store_losses(opening);", "return 0;"),
    ("a store hears of a lost cache before its IO fails", "status.c",
     "store->watcher->on_loss(store->watcher, status);", ";"),
    ("a failed durable write stops a pool whose stores use the cache", "transfer.c",
     "!list_is_empty(&disk->watched_stores) ||", ""),
    ("a failed durable write stops a checkpoint whose pages are in the cache", "transfer.c",
     "|| disk->checkpoint.has_cached_pages", ""),
    ("a durable write is repeated if another fails meanwhile", "transfer.c",
     "disk->cache_doubts++;", ""),
]

# Random trials do not reach these, so a test of its own sets up each.
PROGRAMS = {
    "an overwrite reads its entry again after the references": "disk-objects",
    "a store hears of a lost cache before its IO fails": "disk-failures",
    "a failed durable write stops a pool whose stores use the cache": "disk-failures",
    "a failed durable write stops a checkpoint whose pages are in the cache": "disk-failures",
    "a durable write is repeated if another fails meanwhile": "disk-failures",
}


def mutate(text, changes):
    for old, new in zip(changes[::2], changes[1::2]):
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", old)))
        text, count = re.subn(pattern, lambda _: new, text)
        assert count == 1, f"'{old}' is there {count} times; bring this list up to date"
    return text


def build_mutant(build, folder, program, name, changes):
    source = ENGINE / name
    (folder / "mutant.c").write_text(mutate(source.read_text(), changes))
    commands = json.loads((build / "compile_commands.json").read_text())
    [command] = [entry["command"] for entry in commands if entry["file"] == str(source)]
    flags = shlex.split(command.partition(" -o ")[0])
    subprocess.run([*flags, "-w", "-o", folder / "mutant.o", "-c", folder / "mutant.c"], check=True)
    steps = subprocess.check_output(["ninja", "-t", "commands", program], cwd=build, text=True)
    link = shlex.split(steps.splitlines()[-1].split(" && ")[1])
    link[link.index("-o") + 1] = str(folder / "mutant")
    # It comes before the library, so the linker never takes the original from there.
    subprocess.run([link[0], folder / "mutant.o", *link[1:]], cwd=build, check=True)


def main():
    build, wanted = pathlib.Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
    unnoticed = 0
    for rule, name, *changes in RULES:
        if wanted not in rule:
            continue
        with tempfile.TemporaryDirectory() as folder:
            program = PROGRAMS.get(rule, "disk-power-cuts")
            build_mutant(build, pathlib.Path(folder), program, name, changes)
            result = subprocess.run([f"{folder}/mutant", str(CUTS)], capture_output=True, text=True)
        is_noticed = result.returncode < 0
        unnoticed += not is_noticed
        verdict = ["a crash", *result.stderr.splitlines()][-1] if is_noticed else "NOT NOTICED"
        print(f"Without '{rule}': {verdict}", flush=True)
    sys.exit(unnoticed > 0)


if __name__ == "__main__":
    main()
