/* Preloaded into a generator's programs, to log the paths that they use.

   A record is a letter, an absolute path and a zero: r for read, w for written, l for listed, s for
   looked up, x for the program itself. Arguments are passed on as whole registers, so one wrapper
   serves every prototype. It asks for no symbol version, so it loads beside any C library. */

#include <errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long, ...);
void *dlsym(void *, const char *);
char *getenv(const char *);

#define NEXT ((void *)-1L)
#define LONGEST 4096
#define HERE AT_FDCWD

static char log_path[LONGEST];
static unsigned long logged[1 << 14]; /* hashes of recent records */

static char *append(char *to, const char *from, const char *end) {
  while (*from && to < end) *to++ = *from++;
  *to = 0;
  return to;
}

static long read_link(const char *link, char *to) {
  return syscall(SYS_readlinkat, AT_FDCWD, link, to, LONGEST);
}

static long folder_of(int descriptor, char *to) {
  if (descriptor == HERE) return syscall(SYS_getcwd, to, LONGEST) - 1;
  char link[] = "/proc/self/fd/0123456789", digits[11] = "", *digit = digits + 10;
  for (unsigned rest = descriptor; rest || !*digit; rest /= 10) *--digit = '0' + rest % 10;
  append(link + 14, digit, link + 24);
  return read_link(link, to);
}

static void write_record(char kind, int folder, const char *path) {
  char record[LONGEST + 1024], *end = record + 1;
  record[0] = kind;
  if (*path != '/') {
    long length = folder_of(folder, end);
    if (length <= 0) return;
    end += length;
    *end++ = '/';
  }
  end = append(end, path, record + sizeof record - 1);
  unsigned long hash = 5381;
  for (const char *each = record; each < end; each++) hash = (hash ^ *each) * 1099511628211UL;
  unsigned long *slot = logged + (hash >> 20) % (sizeof logged / sizeof *logged);
  if (*slot == hash) return;
  *slot = hash;
  /* A program may close any descriptor that stays open. */
  long log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log < 0) return;
  syscall(SYS_write, log, record, end + 1 - record);
  syscall(SYS_close, log);
}

static void note(char kind, long folder, long path) {
  int error = errno;
  if (*log_path && path) write_record(kind, folder, (const char *)path);
  errno = error;
}

__attribute__((constructor)) static void start(void) {
  char program[LONGEST + 1] = "";
  const char *path = getenv("CUBUILD_FILE_LOG");
  int error = errno;
  if (path) append(log_path, path, log_path + LONGEST - 1);
  if (read_link("/proc/self/exe", program) > 0) note('x', HERE, (long)program);
  errno = error;
}

static char opened(int result, int flags) {
  if (result < 0 || flags & (O_PATH | O_DIRECTORY)) return 's';
  return (flags & O_ACCMODE) == O_RDONLY ? 'r' : 'w';
}

static char streamed(long result, long mode) {
  return !result ? 's' : *(const char *)mode == 'r' ? 'r' : 'w';
}

#define WRAP(name, before, after)                                            \
  long name(long a, long b, long c, long d, long e, long f) {                \
    static long (*next)(long, long, long, long, long, long);                 \
    if (!next && !(next = dlsym(NEXT, #name))) return errno = ENOSYS, -1;    \
    before;                                                                  \
    long result = next(a, b, c, d, e, f);                                    \
    after;                                                                   \
    return result;                                                           \
  }
#define AFTER(name, kind, folder, path) WRAP(name, , note(kind, folder, path))
#define AND_64(name, ...) AFTER(name, __VA_ARGS__) AFTER(name##64, __VA_ARGS__)
#define STARTS(name, path) WRAP(name, note('s', HERE, path), )

AND_64(open, opened(result, b), HERE, a)
AND_64(openat, opened(result, c), a, b)
AFTER(__open_2, opened(result, b), HERE, a)
AFTER(__open64_2, opened(result, b), HERE, a)
AFTER(__openat_2, opened(result, c), a, b)
AFTER(__openat64_2, opened(result, c), a, b)
AND_64(fopen, streamed(result, b), HERE, a)
AND_64(freopen, streamed(result, b), HERE, a)
AND_64(creat, 'w', HERE, a)
AFTER(rename, 'w', HERE, b)
AFTER(renameat, 'w', c, d)
AFTER(renameat2, 'w', c, d)

AFTER(opendir, result ? 'l' : 's', HERE, a)
AFTER(fdopendir, 'l', a, (long)"")
AND_64(scandir, (int)result < 0 ? 's' : 'l', HERE, a)

AND_64(stat, 's', HERE, a)
AND_64(lstat, 's', HERE, a)
AND_64(fstatat, 's', a, b)
AND_64(__xstat, 's', HERE, b)
AND_64(__lxstat, 's', HERE, b)
AND_64(__fxstatat, 's', b, c)
AFTER(statx, 's', a, b)
AFTER(access, 's', HERE, a)
AFTER(eaccess, 's', HERE, a)
AFTER(euidaccess, 's', HERE, a)
AFTER(faccessat, 's', a, b)
AFTER(readlinkat, 's', a, b)

/* A static program cannot report itself. */
STARTS(execv, a)
STARTS(execve, a)
STARTS(posix_spawn, b)

/* Allocators call this as they start, when dlsym would call them back. */
long readlink(long path, long to, long size) {
  note('s', HERE, path);
  return syscall(SYS_readlinkat, AT_FDCWD, path, to, size);
}
