"""Every attached volume counts as mounted, which EC2 detaches only from a stopped machine."""

from emulator.extension.dispatch import Caller, Fields, Refused, action


@action("ec2")
def detach_volume(caller: Caller, request: Fields) -> None:
    """EC2 itself accepts the call, and leaves the volume `busy` for ever."""
    if caller.moto("ec2").get_instance(request["InstanceId"]).is_running():
        raise Refused("VolumeInUse", f"{request['VolumeId']} is busy.")
