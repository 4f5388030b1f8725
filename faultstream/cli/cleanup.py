"""`faultstream cleanup`, which removes the faults and load Jobs that killed runs left behind."""

import click

from faultstream.cli.options import asynchronous, cluster_options, option
from faultstream.cli.terminal import out, print_line


@click.command()
@option("--namespace", "namespaces", multiple=True, help="Also remove faults that other machines left here.")
@cluster_options
@asynchronous
async def cleanup(namespaces: tuple[str, ...], kubeconfig: str | None, context: str | None) -> int:
    """Remove the faults and load Jobs that killed runs left behind. Runs that are going are left alone."""
    from faultstream.clients.kubernetes.cluster import Cluster
    from faultstream.experiments.safety.journal import remove, remove_left_behind
    from faultstream.injectors.kubernetes.injector import leftovers

    removals = [removal async for removal in remove_left_behind()]
    for namespace in namespaces:
        removals += [await remove(left) for left in await leftovers(Cluster(kubeconfig, context), namespace)]
    for removal in removals:
        if removal.problem:
            print_line(f"Not removed: {removal.what}: {removal.problem}", "red")
        else:
            print_line(f"Removed {removal.what}")
    if not removals:
        out.print("Nothing was left behind.")
    return 1 if any(removal.problem for removal in removals) else 0
