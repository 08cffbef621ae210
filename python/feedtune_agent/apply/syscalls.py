"""The numbers of Linux's system calls, sorted by what a call can reach."""

from __future__ import annotations

import os
import sys

MACHINES = ("x86_64", "aarch64")
MACHINE = os.uname().machine
IS_KNOWN = sys.platform == "linux" and MACHINE in MACHINES and sys.maxsize > 2**32


def _numbers(table: str) -> dict[str, int]:
    """Each entry has a number for each of MACHINES that has the call."""
    entries = (entry.split("=") for entry in table.split())
    found = {name: numbers.split("/")[MACHINE == "aarch64"] for name, numbers in entries}
    return {name: int(number) for name, number in found.items() if number}


# These touch nothing outside the process.
PRIVATE = _numbers("""
    mmap=9/222 munmap=11/215 mremap=25/216 mprotect=10/226 madvise=28/233 brk=12/214
    mincore=27/232 mlock=149/228 munlock=150/229 mbind=237/235 get_mempolicy=239/236
    set_mempolicy=238/237 membarrier=324/283 futex=202/98 nanosleep=35/101 clock_nanosleep=230/115
    clock_gettime=228/113 clock_getres=229/114 gettimeofday=96/169 time=201/ times=100/153
    getrusage=98/165 rt_sigaction=13/134 rt_sigprocmask=14/135 rt_sigreturn=15/139
    sigaltstack=131/132 restart_syscall=219/128 sched_yield=24/124 sched_getaffinity=204/123
    sched_setaffinity=203/122 sched_getparam=143/121 sched_getscheduler=145/120
    sched_get_priority_max=146/125 sched_get_priority_min=147/126 getcpu=309/168
    getpriority=140/141 getpid=39/172 getppid=110/173 gettid=186/178 getuid=102/174
    geteuid=107/175 getgid=104/176 getegid=108/177 getgroups=115/158 getrlimit=97/163
    prlimit64=302/261 getcwd=79/17 uname=63/160 sysinfo=99/179 getrandom=318/278 rseq=334/293
    set_robust_list=273/99 prctl=157/167 exit=60/93 exit_group=231/94 poll=7/ ppoll=271/73
    select=23/ pselect6=270/72 epoll_create1=291/20 eventfd2=290/19 pipe=22/ pipe2=293/59
    socketpair=53/199 memfd_create=319/279 fstatfs=138/44 statfs=137/43 fadvise64=221/223
    readahead=187/213 getsockname=51/204 getpeername=52/205 getsockopt=55/209
""")
ON_DESCRIPTOR = _numbers("""
    read=0/63 readv=19/65 pread64=17/67 preadv=295/69 preadv2=327/286 lseek=8/62 fstat=5/80
    getdents64=217/61 close=3/57 dup=32/23 ioctl=16/29 fcntl=72/25 write=1/64 writev=20/66
    pwrite64=18/68 ftruncate=77/46 connect=42/203 bind=49/200 shutdown=48/210 setsockopt=54/208
    sendto=44/206 sendmsg=46/211 sendmmsg=307/269 recvfrom=45/207 recvmsg=47/212 epoll_ctl=233/21
    epoll_wait=232/ epoll_pwait=281/22
""")
ON_PATH = _numbers("""
    open=2/ stat=4/ lstat=6/ access=21/ readlink=89/ mkdir=83/
""")
ON_PATH_AT = _numbers("""
    openat=257/56 newfstatat=262/79 statx=332/291 faccessat=269/48 faccessat2=439/439
    readlinkat=267/78 mkdirat=258/34
""")
OTHERS = _numbers("""
    clone=56/220 clone3=435/435 openat2=437/437 flock=73/32 socket=41/198 dup3=292/24
    seccomp=317/277
""")
NUMBERS = {**PRIVATE, **ON_DESCRIPTOR, **ON_PATH, **ON_PATH_AT, **OTHERS}
