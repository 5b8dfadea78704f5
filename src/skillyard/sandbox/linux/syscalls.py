"""System calls by name. The numbers are from the kernel's `unistd_64.h` and `asm-generic/unistd.h`."""

import ctypes
import os
import platform
from collections.abc import Iterable
from functools import cache
from typing import Any

# Each entry is name:x86_64:aarch64. The last is empty where that architecture has only the newer form.
# These act on the caller itself, or on what Landlock or an open descriptor already governs.
_HARMLESS = """
read:0:63 write:1:64 close:3:57 fstat:5:80 poll:7: lseek:8:62 mmap:9:222 mprotect:10:226 munmap:11:215
brk:12:214 rt_sigaction:13:134 rt_sigprocmask:14:135 rt_sigreturn:15:139 pread64:17:67 pwrite64:18:68
readv:19:65 writev:20:66 pipe:22: select:23: sched_yield:24:124 mremap:25:216 msync:26:227 mincore:27:232
madvise:28:233 dup:32:23 dup2:33: pause:34: nanosleep:35:101 getitimer:36:102 alarm:37: setitimer:38:103
getpid:39:172 sendfile:40:71 accept:43:202 recvfrom:45:207 recvmsg:47:212 shutdown:48:210 getsockopt:55:209
fork:57: vfork:58: exit:60:93 wait4:61:260 uname:63:160 flock:73:32 fsync:74:82 fdatasync:75:83
ftruncate:77:46 getdents:78: getcwd:79:17 fchdir:81:50 umask:95:166 gettimeofday:96:169 getrlimit:97:163
getrusage:98:165 sysinfo:99:179 times:100:153 getuid:102:174 getgid:104:176 setuid:105:146 setgid:106:144
geteuid:107:175 getegid:108:177 getppid:110:173 getpgrp:111: setreuid:113:145 setregid:114:143
getgroups:115:158 setresuid:117:147 getresuid:118:148 setresgid:119:149 getresgid:120:150 getsid:124:156
capget:125:90 capset:126:91 rt_sigpending:127:136 rt_sigtimedwait:128:137 rt_sigsuspend:130:133
sigaltstack:131:132 statfs:137:43 fstatfs:138:44 getpriority:140:141 sched_getparam:143:121
sched_getscheduler:145:120 sched_get_priority_max:146:125 sched_get_priority_min:147:126
sched_rr_get_interval:148:127 mlock:149:228 munlock:150:229 arch_prctl:158: setrlimit:160:164 gettid:186:178
readahead:187:213 time:201: futex:202:98 sched_getaffinity:204:123 epoll_create:213: getdents64:217:61
set_tid_address:218:96 restart_syscall:219:128 fadvise64:221:223 timer_create:222:107 timer_settime:223:110
timer_gettime:224:108 timer_getoverrun:225:109 timer_delete:226:111 clock_gettime:228:113 clock_getres:229:114
clock_nanosleep:230:115 exit_group:231:94 epoll_wait:232: epoll_ctl:233:21 mbind:237:235 set_mempolicy:238:237
get_mempolicy:239:236 waitid:247:95 pselect6:270:72 ppoll:271:73 set_robust_list:273:99 splice:275:76
tee:276:77 sync_file_range:277:84 epoll_pwait:281:22 signalfd:282: timerfd_create:283:85 eventfd:284:
timerfd_settime:286:86 timerfd_gettime:287:87 accept4:288:242 signalfd4:289:74 eventfd2:290:19
epoll_create1:291:20 dup3:292:24 pipe2:293:59 preadv:295:69 pwritev:296:70 recvmmsg:299:243 getcpu:309:168
sched_getattr:315:275 getrandom:318:278 execveat:322:281 membarrier:324:283 copy_file_range:326:285
preadv2:327:286 pwritev2:328:287 pkey_mprotect:329:288 pkey_alloc:330:289 pkey_free:331:290 rseq:334:293
pidfd_open:434:434 close_range:436:436 epoll_pwait2:441:441 futex_waitv:449:449 getpgid:121:155 sync:162:81
syncfs:306:267 vmsplice:278:75 munlockall:152:231 mlock2:325:284 setgroups:116:159 setfsuid:122:151
setfsgid:123:152 ioprio_get:252:31 inotify_rm_watch:255:28 landlock_create_ruleset:444:444
landlock_add_rule:445:445 landlock_restrict_self:446:446
"""
# These have a rule of their own in the filter, or serve only to build the sandbox.
_OTHERS = """
open:2: openat:257:56 creat:85: mkdir:83: mkdirat:258:34 rmdir:84: unlink:87: unlinkat:263:35 rename:82:
renameat:264:38 renameat2:316:276 link:86: linkat:265:37 symlink:88: symlinkat:266:36 mknod:133:
mknodat:259:33 truncate:76:45 chmod:90: fchmod:91:52 fchmodat:268:53 utimensat:280:88 chown:92: fchown:93:55
lchown:94: fchownat:260:54 setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 getxattr:191:8 lgetxattr:192:9
fgetxattr:193:10 listxattr:194:11 llistxattr:195:12 flistxattr:196:13 removexattr:197:14 lremovexattr:198:15
fremovexattr:199:16 fallocate:285:47 ioctl:16:29 fcntl:72:25 prctl:157:167 clone:56:220 setsid:112:157
setpgid:109:154 socket:41:198 socketpair:53:199 kill:62:129 tkill:200:130 tgkill:234:131
rt_sigqueueinfo:129:138 rt_tgsigqueueinfo:297:240 prlimit64:302:261 setpriority:141:140
sched_setaffinity:203:122 sched_setscheduler:144:119 sched_setparam:142:118 unshare:272:97 mount:165:40
open_tree:428:428 move_mount:429:429 mount_setattr:442:442 kcmp:312:272 bind:49:200 connect:42:203
listen:50:201 getsockname:51:204 getpeername:52:205 setsockopt:54:208 sendto:44:206 sendmsg:46:211
sendmmsg:307:269 setns:308:268 pidfd_getfd:438:438 pidfd_send_signal:424:424 inotify_init:253:
inotify_init1:294:26 inotify_add_watch:254:27 memfd_create:319:279 stat:4: lstat:6: access:21: readlink:89:
newfstatat:262:79 statx:332:291 faccessat:269:48 faccessat2:439:439 readlinkat:267:78 chdir:80:49
execve:59:221
ioprio_set:251:30 seccomp:317:277
"""
_COLUMN, AUDIT_ARCH = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}.get(platform.machine(), (0, 0))
SUPPORTED = bool(_COLUMN) and ctypes.sizeof(ctypes.c_void_p) == 8
AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
"""An `open` with none of these flags only reads."""
MAX_LINKS = 40
"""As many as the kernel follows in one path."""
_NO_ARGUMENTS = (None,) * 6


def _numbers(table: str) -> dict[str, int]:
    rows = [entry.split(":") for entry in table.split()]
    return {row[0]: int(row[_COLUMN]) for row in rows if SUPPORTED and row[_COLUMN]}


HARMLESS = _numbers(_HARMLESS)
NUMBERS = HARMLESS | _numbers(_OTHERS)


def syscall(name: str, *arguments: int | bytes | ctypes.Array[Any] | None) -> int:
    # Registers that a call does not use must be zero for prctl, so all six are always passed.
    result: int = _entry_point()(NUMBERS[name], *arguments, *_NO_ARGUMENTS[len(arguments) :])
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def close_all(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def close_all_but_streams() -> None:
    """`os.closerange` tries every number in turn where Python was built against an old C library."""
    try:
        syscall("close_range", 3, 0xFFFFFFFF, 0)
    except OSError:  # A container's filter may not know the call.
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)


@cache
def _entry_point() -> Any:
    function = ctypes.CDLL(None, use_errno=True).syscall
    # A pointer fills a whole register, and ctypes makes one of a number, of bytes or of a buffer.
    function.argtypes, function.restype = [ctypes.c_void_p] * 7, ctypes.c_long
    return function
