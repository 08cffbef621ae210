//go:build cgo

// Go's runtime installs its signal handlers, changes the signal mask and opens closed standard streams before any
// Go code runs. Only a C constructor runs early enough to record what the process inherited.

#include <fcntl.h>
#include <signal.h>
#include <stddef.h>

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
// The C library hides the signals that it uses for threads, so the kernel is asked directly.
#define swap_action(number, next, previous) syscall(SYS_rt_sigaction, number, next, previous, (size_t)(NSIG / 8))
#define swap_mask(next, previous) syscall(SYS_rt_sigprocmask, SIG_SETMASK, next, previous, (size_t)(NSIG / 8))
#else
#define swap_action(number, next, previous) sigaction(number, next, previous)
#define swap_mask(next, previous) pthread_sigmask(SIG_SETMASK, next, previous)
#endif

// On Linux these hold the kernel's smaller structures, which are only handed back to it.
static struct sigaction actions[NSIG];
static sigset_t mask;

static int ignored[NSIG], closed[3];

__attribute__((constructor)) static void record_inherited(void) {
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		ignored[number] = sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
		swap_action(number, NULL, &actions[number]);
	}
	swap_mask(NULL, &mask);
	for (int stream = 0; stream < 3; stream++) {
		closed[stream] = fcntl(stream, F_GETFD) < 0;
	}
}

int feedtune_was_ignored(int number) { return ignored[number]; }

void feedtune_restore_inherited(void) {
	for (int stream = 0; stream < 3; stream++) {
		if (closed[stream]) {
			fcntl(stream, F_SETFD, FD_CLOEXEC);
		}
	}
	for (int number = 1; number < NSIG; number++) {
		swap_action(number, &actions[number], NULL); // SIGKILL and SIGSTOP refuse, and have not changed
	}
	swap_mask(&mask, NULL);
}
