"""`discovery-controller completion`."""

import click


@click.command(
    epilog="""\b
Examples:
  eval "$(discovery-controller completion bash)"    # in ~/.bashrc
  eval "$(discovery-controller completion zsh)"     # in ~/.zshrc, after compinit
  discovery-controller completion fish | source     # in config.fish"""
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and flags."""
    from click.shell_completion import shell_complete

    variable = "_DISCOVERY_CONTROLLER_COMPLETE"
    program = context.find_root().command
    shell_complete(program, {}, "discovery-controller", variable, f"{shell}_source")
