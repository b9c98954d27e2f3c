/* Preloaded into a command's programs, to log the paths that they use.

   A record is a letter, an absolute path and a zero: r for read, w for written, u for opened to do
   either, l for listed, s for looked up, x for the program itself, e for one that it starts, v for
   PROGRAM/VARIABLE, g for a wildcard pattern, t for a walked tree, b for a program that used paths
   which cannot be told, k for LINK, the byte 1 and TARGET where a symbolic link was made, moved or
   removed. R, S and V repeat r, s and v with /COMMAND appended, inside a shell command of Ninja.
   Outside one, S has /- appended, for a path whose size and date a program has learnt.

   Arguments are passed on as whole registers, so one wrapper serves every prototype. It asks for no
   symbol version, so it loads beside any C library. */

#include <errno.h>
#include <linux/fcntl.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long, ...);
void *dlsym(void *, const char *);
__attribute__((weak)) void *dlvsym(void *, const char *, const char *);
int dl_iterate_phdr(int (*)(long *, long, void *), void *);
extern char **environ;

#ifndef SYS_mmap
#define SYS_mmap SYS_mmap2
#endif
#define NEXT ((void *)-1L)
#define LONGEST 4096
#define HERE AT_FDCWD
#define MEASURED 'm' /* a lookup that gave a size and a date */
#define NAME "file-tracer"
#define LOG_VARIABLE "CUBUILD_FILE_LOG"
#define COMMAND_VARIABLE "CUBUILD_FILE_COMMAND"

static char log_path[LONGEST], program[LONGEST + 1];
static char link_path[LONGEST + 32]; /* leads to this library */
static long first_process;
static char command[10]; /* a slash and the number of the command that this program is part of */
static int tells_lookups;
/* Hashes of recent records. All processes share them, since each compile tries the same paths. */
static unsigned long last_logged, *logged = &last_logged, slot_count = 1;

static char *append(char *to, const char *from, const char *end) {
  while (*from && to < end) *to++ = *from++;
  *to = 0;
  return to;
}

static long read_link(const char *path, char *to) {
  return syscall(SYS_readlinkat, AT_FDCWD, path, to, LONGEST);
}

static long folder_of(int descriptor, char *to) {
  if (descriptor == HERE) return syscall(SYS_getcwd, to, LONGEST) - 1;
  char place[] = "/proc/self/fd/0123456789", digits[11] = "", *digit = digits + 10;
  for (unsigned rest = descriptor; rest || !*digit; rest /= 10) *--digit = '0' + rest % 10;
  append(place + 14, digit, place + 24);
  return read_link(place, to);
}

static void write_record(char kind, int folder, const char *path, const char *tail) {
  char record[LONGEST + 1024], *end = record + 1;
  record[0] = kind;
  if (*path != '/') {
    long length = folder_of(folder, end);
    if (length <= 0) return;
    end += length;
    *end++ = '/';
  }
  end = append(end, path, record + sizeof record - 1);
  end = append(end, tail, record + sizeof record - 1);
  unsigned long hash = 5381;
  for (const char *each = record; each < end; each++) hash = (hash ^ *each) * 1099511628211UL;
  unsigned long *slot = logged + (hash ^ hash >> 24) % slot_count;
  if (*slot == hash && kind != 'w' && kind != 'u') return; /* writes are counted */
  /* A program may close any descriptor that stays open. */
  long log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log < 0) return;
  if (syscall(SYS_write, log, record, end + 1 - record) > 0) *slot = hash;
  syscall(SYS_close, log);
}

static void note(char kind, long folder, long path) {
  int error = errno;
  int is_measured = kind == MEASURED;
  if (is_measured) kind = 's';
  if (*log_path && path) write_record(kind, folder, (const char *)path, "");
  if (path && (*command || is_measured) &&
      (kind == 'r' || kind == 'v' || (kind == 's' && tells_lookups)))
    write_record(kind - 'a' + 'A', folder, (const char *)path, *command ? command : "/-");
  errno = error;
}

/* After the run, a link may be gone or lead elsewhere. */
static void note_link(int folder, long path) {
  int error = errno;
  char tail[1024];
  long length = *log_path ? syscall(SYS_readlinkat, folder, path, tail + 1, sizeof tail - 2) : 0;
  if (length > 0) {
    tail[0] = 1;
    tail[length + 1] = 0;
    write_record('k', folder, (const char *)path, tail);
  }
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

/* The name of a program or a library is a path only if it has a slash. */
static long named(long name) {
  for (const char *each = (const char *)name; each && *each; each++)
    if (*each == '/') return name;
  return 0;
}

static int note_library(long *address_and_name, long size, void *unused) {
  note('r', HERE, named(address_and_name[1]));
  return 0;
}

/* The loader opens libraries by itself. After a fork, a lost thread may hold the list's lock. */
__attribute__((destructor)) static void note_libraries(void) {
  if (first_process == syscall(SYS_getpid)) dl_iterate_phdr(note_library, 0);
}

static void share_hashes(void) {
  char path[LONGEST + 32], *end = path + sizeof path - 1;
  append(append(path, log_path, end), "-hashes", end);
  long file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  long size = syscall(SYS_lseek, file, 0L, SEEK_END);
  long table = syscall(SYS_mmap, 0L, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0L);
  syscall(SYS_close, file);
  if (table == -1) return;
  logged = (unsigned long *)table;
  slot_count = size / sizeof *logged;
}

static int contains(const char *text, const char *part) {
  for (; text && *text; text++) {
    long at = 0;
    while (part[at] && part[at] == text[at]) at++;
    if (!part[at]) return 1;
  }
  return 0;
}

/* CMake starts every custom command with cd. Its shell replaces the dashes in the variable by the
   command's Adler-32, which its programs inherit. Only glibc gives a constructor the arguments. */
static void find_command(int count, char **words) {
  char *number = value_in(environ, COMMAND_VARIABLE);
  if (!number || !*number) return;
  if (contains(number, "--------")) {
    if (!dlvsym || count != 3 || !contains(words[1], "-c") || !contains(words[2], "cd ")) return;
    unsigned low = 1, high = 0;
    for (unsigned char *each = (unsigned char *)words[2]; *each; each++)
      high = (high + (low = (low + *each) % 65521)) % 65521;
    for (int at = 0; at < 8; at++)
      number[at] = "0123456789abcdef"[(high << 16 | low) >> (28 - 4 * at) & 15];
  }
  append(append(command, "/", command + 1), number, command + sizeof command - 1);
}

static int is_program(const char *name) {
  const char *own = program;
  for (const char *each = program; *each; each++)
    if (*each == '/') own = each + 1;
  return contains(own, name) && contains(name, own);
}

__attribute__((constructor)) static void start(int count, char **words) {
  const char *path = value_in(environ, LOG_VARIABLE);
  int error = errno;
  if (!path || !*path) return;
  append(log_path, path, log_path + LONGEST - 1);
  const char *end = link_path + sizeof link_path - 1;
  append(append(link_path, log_path, end), "-" NAME ".so", end);
  share_hashes();
  find_command(count, words);
  first_process = syscall(SYS_getpid);
  if (read_link("/proc/self/exe", program) > 0) note('x', HERE, (long)program);
  /* These three look at every source, whatever the result depends on. */
  const char *number = value_in(environ, COMMAND_VARIABLE);
  tells_lookups = number && *number && !is_program("git") &&
                  (*command || !(is_program("cmake") || is_program("ninja")));
  note_libraries();
  errno = error;
}

static long count_of(char **settings) {
  long count = 0;
  while (settings && settings[count]) count++;
  return count;
}

/* Appends to a variable that lacks `sign`. The new setting is written to `space`. */
static void extend(char **settings, const char *name, const char *sign, const char *value,
                   char *space) {
  const char *old = value_in(settings, name), *end = space + LONGEST - 1;
  if (contains(old, sign)) return;
  char *next = append(append(space, name, end), "=", end);
  if (old && *old) next = append(append(next, old, end), ":", end);
  if (append(next, value, end) == end) return;
  while (*settings && !value_in((char *[]){*settings, 0}, name)) settings++;
  *settings = space;
}

/* A child is traced whatever its environment, unless that has an empty LOG_VARIABLE. */
static int is_traced(char **settings) {
  const char *log = value_in(settings, LOG_VARIABLE);
  return *log_path && (!log || *log);
}

static char **with_tracer(char **settings, char **copy, char (*space)[LONGEST]) {
  long count = count_of(settings);
  if (!is_traced(settings)) return settings;
  for (long at = 0; at < count + 4; at++) copy[at] = at < count ? settings[at] : 0;
  extend(copy, LOG_VARIABLE, "", log_path, space[0]);
  extend(copy, "LD_PRELOAD", NAME, link_path, space[1]);
  extend(copy, "ASAN_OPTIONS", "verify_asan_link_order", "verify_asan_link_order=0", space[2]);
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

static char measured(int result) { return result < 0 ? 's' : MEASURED; }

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
#define STARTS(name, program, path, settings)                                \
  WRAP(name, note('s', HERE, path); if (is_traced((char **)settings)) note('e', HERE, program); \
       char *copy[count_of((char **)settings) + 4]; \
       char space[3][LONGEST]; settings = (long)with_tracer((char **)settings, copy, space), )

AND_64(open, opened(result, b), HERE, a)
AND_64(openat, opened(result, c), a, b)
AFTER(__open_2, opened(result, b), HERE, a)
AFTER(__open64_2, opened(result, b), HERE, a)
AFTER(__openat_2, opened(result, c), a, b)
AFTER(__openat64_2, opened(result, c), a, b)
AND_64(fopen, streamed(result, b), HERE, a)
AND_64(freopen, streamed(result, b), HERE, a)
AND_64(creat, 'w', HERE, a)
AFTER(link, 'r', HERE, a)
AFTER(linkat, 'r', a, b)
WRAP(rename, , note('w', HERE, b); note_link(HERE, b))
WRAP(renameat, , note('w', c, d); note_link(c, d))
WRAP(renameat2, , note('w', c, d); note_link(c, d))
WRAP(symlink, , note_link(HERE, b))
WRAP(symlinkat, , note_link(b, c))
WRAP(unlink, note_link(HERE, a), )
WRAP(unlinkat, note_link(a, b), )
WRAP(remove, note_link(HERE, a), )

AFTER(opendir, result ? 'l' : 's', HERE, a)
AFTER(fdopendir, 'l', a, (long)"")
AND_64(scandir, (int)result < 0 ? 's' : 'l', HERE, a)

AND_64(stat, measured(result), HERE, a)
AND_64(lstat, measured(result), HERE, a)
AND_64(fstatat, measured(result), a, b)
AND_64(__xstat, measured(result), HERE, b)
AND_64(__lxstat, measured(result), HERE, b)
AND_64(__fxstatat, measured(result), b, c)
AFTER(statx, measured(result), a, b)
AFTER(access, 's', HERE, a)
AFTER(eaccess, 's', HERE, a)
AFTER(euidaccess, 's', HERE, a)
AFTER(faccessat, 's', a, b)
AFTER(readlinkat, 's', a, b)
AFTER(__realpath_chk, 's', HERE, a)
AFTER(canonicalize_file_name, 's', HERE, a)
/* Later paths start from the real folder, and no longer show a link that led there. */
WRAP(chdir, note('s', HERE, a), )
AFTER(posix_spawn_file_actions_addchdir_np, 's', HERE, b)

/* Before glibc 2.36, dlsym finds the oldest version, which behaves differently. */
#define NEWEST(name, version, kind)                                          \
  long name(long path, long b, long c, long d) {                             \
    static long (*next)(long, long, long, long);                             \
    if (!next && !(dlvsym && (next = dlvsym(NEXT, #name, version))))         \
      next = dlsym(NEXT, #name);                                             \
    note(kind, HERE, path);                                                  \
    return next(path, b, c, d);                                              \
  }
NEWEST(realpath, "GLIBC_2.3", 's')

/* These list folders without the calls above. */
NEWEST(glob, "GLIBC_2.27", 'g')
NEWEST(glob64, "GLIBC_2.27", 'g')
NEWEST(nftw, "GLIBC_2.3.3", 't')
NEWEST(nftw64, "GLIBC_2.3.3", 't')
AND_64(ftw, 't', HERE, a)
WRAP(fts_open, for (long *root = (long *)a; *root; root++) note('t', HERE, *root), )
WRAP(fts64_open, for (long *root = (long *)a; *root; root++) note('t', HERE, *root), )
AFTER(wordexp, 'b', HERE, (long)program)

/* A static program cannot report itself. */
STARTS(execve, a, a, c)
STARTS(posix_spawn, b, b, f)
STARTS(execvpe, a, named(a), c)
STARTS(posix_spawnp, b, named(b), f)

long execv(long path, long words) { return execve(path, words, (long)environ, 0, 0, 0); }
long execvp(long name, long words) { return execvpe(name, words, (long)environ, 0, 0, 0); }

/* The C library's own versions bypass the wrappers above. */
#define LISTS_WORDS(name, start, settings)                                   \
  long name(long path, ...) {                                                \
    va_list rest;                                                            \
    long count = 1;                                                          \
    va_start(rest, path);                                                    \
    while (va_arg(rest, char *)) count++;                                    \
    va_end(rest);                                                            \
    char *words[count];                                                      \
    va_start(rest, path);                                                    \
    for (long at = 0; at < count; at++) words[at] = va_arg(rest, char *);    \
    char **chosen = settings;                                                \
    va_end(rest);                                                            \
    return start(path, (long)words, (long)chosen, 0, 0, 0);                  \
  }
LISTS_WORDS(execl, execve, environ)
LISTS_WORDS(execlp, execvpe, environ)
LISTS_WORDS(execle, execve, va_arg(rest, char **))

WRAP(dlclose, note_libraries(), )

/* Allocators call this as they start, when dlsym would call them back. */
long readlink(long path, long to, long size) {
  note('s', HERE, path);
  return syscall(SYS_readlinkat, AT_FDCWD, path, to, size);
}
