AC_PREREQ([2.69])
AC_INIT([leakbrake], [0.1.0])
AC_CONFIG_SRCDIR([src/daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
AC_PROG_RANLIB
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install pkg-config (Fedora: pkgconf-pkg-config)])])
PKG_PROG_PKG_CONFIG
# Before glibc 2.34 it is in a library of its own.
AC_SEARCH_LIBS([dlopen], [dl])

# LB_NEED(VARIABLE, MODULE, DEBIAN PACKAGE, FEDORA PACKAGE): all that is missing is named at once.
AC_DEFUN([LB_NEED], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing
  $2: install $3 (Fedora: $4)"])])
missing=
LB_NEED([SYSTEMD], [libsystemd >= 239], [libsystemd-dev], [systemd-devel])
PKG_CHECK_MODULES([PROC2], [libproc2], [AC_DEFINE([HAVE_LIBPROC2], [1], [Define for procps 4, and not for the older libprocps.])],
                  [LB_NEED([PROC2], [libprocps >= 3.3.12], [libproc2-dev, or else libprocps-dev], [procps-ng-devel])])
LB_NEED([MICROHTTPD], [libmicrohttpd >= 0.9.71], [libmicrohttpd-dev], [libmicrohttpd-devel])
LB_NEED([JANSSON], [jansson >= 2.13], [libjansson-dev], [jansson-devel])
LB_NEED([CURL], [libcurl >= 7.66], [libcurl4-openssl-dev], [libcurl-devel])
LB_NEED([SQLITE], [sqlite3 >= 3.24], [libsqlite3-dev], [sqlite-devel])
LB_NEED([INIH], [inih], [libinih-dev], [inih-devel])
LB_NEED([DW], [libdw >= 0.176 libelf], [libdw-dev], [elfutils-devel])
# It has the demanglers of C++ and Rust, and no pkg-config file.
AC_ARG_VAR([IBERTY_LIBS], [linker flags for libiberty])
AS_IF([test -z "$IBERTY_LIBS"], [AC_CHECK_LIB([iberty], [cplus_demangle], [IBERTY_LIBS=-liberty], [missing="$missing
  libiberty: install libiberty-dev (Fedora: binutils-devel)"])])
AC_CHECK_HEADERS([libiberty/demangle.h], [], [], [#define HAVE_DECL_BASENAME 1])
AC_ARG_WITH([dygraphs], [AS_HELP_STRING([--with-dygraphs=DIR], [where dygraph.min.js is, if not in /usr/share/javascript/dygraphs])],
            [DYGRAPHS=$withval], [DYGRAPHS=/usr/share/javascript/dygraphs])
AC_SUBST([DYGRAPHS])
AS_IF([test ! -f "$DYGRAPHS/dygraph.min.js"], [missing="$missing
  dygraphs: install libjs-dygraphs (elsewhere: npm install dygraphs, and --with-dygraphs=\$PWD/node_modules/dygraphs/dist)"])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([libraries are missing:$missing])])

# LB_DIRECTORY(NAME, DEFAULT): under the prefix unless told otherwise, so that an install needs no root.
AC_DEFUN([LB_DIRECTORY], [AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [the default is $2])], [$1=$withval], [$1='$2'])
    AC_SUBST([$1])])
LB_DIRECTORY([systemdsystemunitdir], [${prefix}/lib/systemd/system])
LB_DIRECTORY([systemduserunitdir], [${datadir}/systemd/user])
LB_DIRECTORY([zshcompletiondir], [${datadir}/zsh/site-functions])

# Only the tests need these, and `make check` says so if they are missing.
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AC_ARG_VAR([TEST_PYTHON], [a Python that has pytest])
# The first python3 on PATH is often a virtual environment's, which does not see the system's packages.
AS_IF([test -z "$TEST_PYTHON"], [TEST_PYTHON=python3
    AS_IF([/usr/bin/python3 -c 'import pytest' 2>/dev/null], [TEST_PYTHON=/usr/bin/python3])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, or with =thread for TSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [EXTRA_CFLAGS="$EXTRA_CFLAGS -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AS_IF([test "$enable_sanitizers" = thread], [EXTRA_CFLAGS="$EXTRA_CFLAGS -fsanitize=thread"])
AC_SUBST([EXTRA_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
