/* Preloaded into a generator's programs, to log the paths that they use.

   A record is a letter, an absolute path and a zero: r for read, w for written, u for opened to do
   either, l for listed, s for looked up, x for the program itself, v for PROGRAM/VARIABLE.
   Arguments are passed on as whole registers, so one wrapper serves every prototype. It asks for no
   symbol version, so it loads beside any C library. */

#include <errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long, ...);
void *dlsym(void *, const char *);
extern char **environ;

#define NEXT ((void *)-1L)
#define LONGEST 4096
#define HERE AT_FDCWD
#define LOG_VARIABLE "CUBUILD_FILE_LOG"

static char log_path[LONGEST], program[LONGEST + 1];
static char log_setting[LONGEST + 32], preload_setting[LONGEST + 32];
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

static char *value_in(char **settings, const char *name) {
  for (; settings && *settings; settings++) {
    long at = 0;
    while (name[at] && name[at] == (*settings)[at]) at++;
    if (at && !name[at] && (*settings)[at] == '=') return *settings + at + 1;
  }
  return 0;
}

char *getenv(const char *name) {
  char path[LONGEST + 256], *end = path + sizeof path - 1;
  append(append(append(path, program, end), "/", end), name, end);
  note('v', HERE, (long)path);
  return value_in(environ, name);
}

/* The loader opens libraries by itself. They are the files that are mapped as code. */
__attribute__((destructor)) static void note_libraries(void) {
  char block[4096], line[LONGEST + 128];
  int error = errno;
  long maps = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), length = 0;
  for (long size; maps >= 0 && (size = syscall(SYS_read, maps, block, sizeof block)) > 0;)
    for (long at = 0; at < size; at++) {
      if (block[at] != '\n') {
        if (length < (long)sizeof line - 1) line[length++] = block[at];
        continue;
      }
      char *path = line;
      int is_code = 0;
      for (line[length] = 0, length = 0; *path && *path != '/'; path++) is_code |= *path == 'x';
      if (is_code && *path) note('r', HERE, (long)path);
    }
  if (maps >= 0) syscall(SYS_close, maps);
  errno = error;
}

__attribute__((constructor)) static void start(void) {
  const char *path = value_in(environ, LOG_VARIABLE);
  int error = errno;
  if (!path) return;
  append(log_path, path, log_path + LONGEST - 1);
  char *end = log_setting + sizeof log_setting - 1;
  append(append(log_setting, LOG_VARIABLE "=", end), log_path, end);
  end = preload_setting + sizeof preload_setting - 1;
  append(append(append(preload_setting, "LD_PRELOAD=", end), log_path, end), ".so", end);
  if (read_link("/proc/self/exe", program) > 0) note('x', HERE, (long)program);
  note_libraries();
  errno = error;
}

static long count_of(char **settings) {
  long count = 0;
  while (settings && settings[count]) count++;
  return count;
}

/* A child that gets an environment of its own is traced too. `copy` has room for four more. */
static char **with_tracer(char **settings, char **copy) {
  if (!*log_path || value_in(settings, LOG_VARIABLE)) return settings;
  char **next = copy;
  for (long at = 0; settings && settings[at]; at++) *next++ = settings[at];
  *next++ = log_setting;
  if (!value_in(settings, "LD_PRELOAD")) *next++ = preload_setting;
  if (!value_in(settings, "ASAN_OPTIONS")) *next++ = "ASAN_OPTIONS=verify_asan_link_order=0";
  *next = 0;
  return copy;
}

static char opened(int result, int flags) {
  if (result < 0 || flags & (O_PATH | O_DIRECTORY)) return 's';
  if ((flags & O_ACCMODE) == O_RDWR && !(flags & (O_TRUNC | O_EXCL))) return 'u';
  return (flags & O_ACCMODE) == O_RDONLY ? 'r' : 'w';
}

static char streamed(long result, long mode) {
  return !result ? 's' : *(const char *)mode == 'r' ? 'r' : 'w';
}

/* A program's name is a path only if it has a slash. */
static long named(long name) {
  for (const char *each = (const char *)name; *each; each++)
    if (*each == '/') return name;
  return 0;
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
#define STARTS(name, path, settings)                                         \
  WRAP(name, note('s', HERE, path); char *copy[count_of((char **)settings) + 4]; \
       settings = (long)with_tracer((char **)settings, copy), )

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
STARTS(execve, a, c)
STARTS(posix_spawn, b, f)
STARTS(execvpe, named(a), c)
STARTS(posix_spawnp, named(b), f)

long execv(long path, long words) { return execve(path, words, (long)environ, 0, 0, 0); }
long execvp(long name, long words) { return execvpe(name, words, (long)environ, 0, 0, 0); }

WRAP(dlclose, note_libraries(), )

/* Allocators call this as they start, when dlsym would call them back. */
long readlink(long path, long to, long size) {
  note('s', HERE, path);
  return syscall(SYS_readlinkat, AT_FDCWD, path, to, size);
}
