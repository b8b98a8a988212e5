AC_PREREQ([2.69])
AC_INIT([miai], [0.2.0])
AC_CONFIG_SRCDIR([include/miai/miai.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
MIAI_SPARE_CORE_FOLDER
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl current:revision:age of libmiai. Functions are only ever added, so the soname stays.
AC_SUBST([MIAI_LIBTOOL_VERSION], [1:0:1])
dnl MIAI_ABI_MAJOR of backend.h, which names the plugin folder.
AC_SUBST([plugindir], ['${libdir}/miai/1'])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@], [build with -fsanitize=LIST (address,undefined)])])
AC_ARG_ENABLE([cpu], [AS_HELP_STRING([--disable-cpu], [leave out the tuned CPU backend])], [], [enable_cpu=yes])
MIAI_ARG_WITH([opencl], [build the OpenCL backend (default: if OpenCL is found)])
MIAI_ARG_WITH([clblast], [let the OpenCL backend's tuner try CLBlast (default: if it is found)])
MIAI_ARG_WITH([cuda], [build the CUDA backend, which needs no toolkit (default: on Linux)])
MIAI_ARG_WITH([metal], [build the Metal backend (default: on macOS)])

AC_CANONICAL_HOST
AS_CASE([$host_os], [darwin*], [is_macos=yes], [is_macos=no])
AM_CONDITIONAL([HOST_MACOS], [test "$is_macos" = yes])
AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([HOST_AARCH64], [test "$host_cpu" = aarch64 || test "$host_cpu" = arm64])

dnl The plugin links nothing of Apple's, so where its emulator runs (tests/emulators/metal), it is built for the tests alone.
AS_CASE([$with_metal:$host],
    [no:*], [have_metal=no],
    [*-darwin*], [have_metal=yes],
    [yes:*], [AC_MSG_ERROR([--with-metal needs macOS, but this build is for $host])],
    [*:x86_64-*-linux*], [have_metal="only for the tests"],
    [have_metal=no])
AM_CONDITIONAL([BUILD_METAL], [test "$have_metal" != no])
AM_CONDITIONAL([BUILD_METAL_EMULATOR], [test "$have_metal" = "only for the tests"])

AS_CASE([$with_cuda:$host],
    [no:*], [have_cuda=no],
    [*:x86_64-*linux*|*:aarch64-*linux*|yes:*-linux*], [have_cuda=yes],
    [yes:*], [AC_MSG_ERROR([--with-cuda needs Linux, but this build is for $host])],
    [have_cuda=no])
AM_CONDITIONAL([BUILD_CUDA], [test "$have_cuda" = yes])

AC_PROG_CC
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AS_IF([test "$is_macos" = yes], [
    dnl With _POSIX_C_SOURCE alone, macOS hides even what its own headers need.
    AC_DEFINE([_DARWIN_C_SOURCE])
    dnl Apple's OpenCL is a framework, deprecated and without a pkg-config file.
    : "${OPENCL_CFLAGS=-DCL_SILENCE_DEPRECATION}" "${OPENCL_LIBS=-framework OpenCL}"])
MIAI_OPTIONAL_LIBRARY([opencl], [OPENCL], [OpenCL], [[
#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
]], [clFinish(0)], [OpenCL (Debian: ocl-icd-opencl-dev)])
AS_CASE([$have_opencl:$with_clblast],
    [no:yes], [AC_MSG_ERROR([--with-clblast needs the OpenCL backend, which is not being built])],
    [no:*], [with_clblast=no])
MIAI_OPTIONAL_LIBRARY([clblast], [CLBLAST], [clblast], [[
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
]], [CLBlastClearCache()], [CLBlast (Debian: libclblast-dev)])
dnl The plugin takes only CLBlast's header, and opens the library at run time.
AS_IF([test "$have_clblast" = yes], [AC_DEFINE([HAVE_CLBLAST])])
PKG_CHECK_VAR([CLBLAST_LIBDIR], [clblast], [libdir])
AM_CONDITIONAL([BUILD_OPENCL], [test "$have_opencl" = yes])
AM_CONDITIONAL([BUILD_GPU], [test "$have_opencl" = yes || test "$have_cuda" = yes || test "$have_metal" != no])

AM_CONDITIONAL([BUILD_CPU], [test "$enable_cpu" != no])
AS_IF([test "$enable_cpu" != no], [AC_DEFINE([HAVE_CPU_BACKEND])])

AM_PROG_AR
LT_INIT([disable-static dlopen])
dnl The default action for a universal binary needs a config.h.
AC_C_BIGENDIAN([AC_MSG_ERROR([miai needs a little-endian processor: it reads weights as they are stored])],
    [], [], [:])

MIAI_CFLAGS="-std=c11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla"
MIAI_CFLAGS="$MIAI_CFLAGS -fvisibility=hidden -ffp-contract=off -pthread"
AS_IF([test "$enable_werror" = yes], [MIAI_CFLAGS="$MIAI_CFLAGS -Werror"])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "${enable_sanitizers:-no}" != no],
    [MIAI_CFLAGS="$MIAI_CFLAGS -fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([MIAI_CFLAGS])
AC_SUBST([MIAI_SANITIZERS], ["${enable_sanitizers:-no}"])

PKG_CHECK_MODULES([CJSON], [libcjson >= 1.7.13])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8.0])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3.0])
AC_ARG_VAR([PROTOC], [the compiler of protobuf-c])
AC_CHECK_PROGS([PROTOC], [protoc-c protoc], [no])
AS_IF([test "$PROTOC" = no], [AC_MSG_ERROR([protoc-c is needed (Debian: protobuf-c-compiler)])])
AC_SEARCH_LIBS([dlopen], [dl])

dnl Only the tests need these two; without them `make check` fails and says why.
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_ARG_VAR([PYTHON], [a Python with numpy, pytest and jsonschema, for the tests])
AC_MSG_CHECKING([for a Python with numpy, pytest and jsonschema])
AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
    [AS_IF(["$ac_path_PYTHON" -c 'import numpy, pytest, jsonschema' 2>/dev/null],
        [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])], [ac_cv_path_PYTHON=no])
PYTHON=$ac_cv_path_PYTHON
AC_MSG_RESULT([$PYTHON])

AC_CONFIG_FILES([Makefile])
AC_CONFIG_FILES([miai:scripts/miai-uninstalled.in], [chmod +x miai])
AC_OUTPUT

dnl Folders are defined by others: plugindir by libdir, that by exec_prefix, and that by prefix.
shown_plugindir=$plugindir shown_sysconfdir=$sysconfdir
for level in libdir exec_prefix prefix; do
    eval "shown_plugindir=\"$shown_plugindir\" shown_sysconfdir=\"$shown_sysconfdir\""
done
AC_MSG_NOTICE([$PACKAGE_STRING for $host

  backend cpu        $enable_cpu
  backend opencl     $have_opencl (CLBlast: $have_clblast)
  backend cuda       $have_cuda
  backend metal      $have_metal
  C tests            $have_check
  Python for tests   $PYTHON
  sanitizers         $MIAI_SANITIZERS

  prefix             $prefix
  plugins            $shown_plugindir
  config file        $shown_sysconfdir/miai/config.json
])
