# MIAI_ARG_WITH(NAME, HELP)
# Leaves with_NAME as yes, no or auto. Any other value, such as a folder, would be ignored in silence, so it is refused.
AC_DEFUN([MIAI_ARG_WITH], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1], [$2])], [], [with_$1=auto])
AS_CASE([$with_$1], [yes|no|auto], [], [AC_MSG_ERROR([--with-$1 takes yes, no or auto, not '$with_$1'])])
])

# MIAI_OPTIONAL_LIBRARY(NAME, VARIABLE_PREFIX, MODULE, INCLUDES, CALL, WHAT_TO_INSTALL)
# Sets have_NAME. The library counts only if a program links with it, and is an error to lack under --with-NAME.
AC_DEFUN([MIAI_OPTIONAL_LIBRARY], [
have_$1=no
AS_IF([test "$with_$1" != no], [PKG_CHECK_MODULES([$2], [$3], [have_$1=yes], [:])])
AS_IF([test "$have_$1" = yes], [
    AC_MSG_CHECKING([whether a program links with $3])
    miai_cppflags=$CPPFLAGS miai_libs=$LIBS
    CPPFLAGS="$CPPFLAGS $[]$2_CFLAGS" LIBS="$[]$2_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([$4], [return $5;])], [], [have_$1=no])
    CPPFLAGS=$miai_cppflags LIBS=$miai_libs
    AC_MSG_RESULT([$have_$1])])
AS_IF([test "$have_$1" = no], [
    AS_IF([test "$with_$1" = yes], [AC_MSG_ERROR([--with-$1 needs $6])])
    $2_CFLAGS= $2_LIBS=])
])

# MIAI_SPARE_CORE_FOLDER
# Autoconf deletes core dumps with `rm -f core ...`, which fails on the folder core/ and then skips its clean-up.
AC_DEFUN([MIAI_SPARE_CORE_FOLDER], [
rm() {
    if test "$[]1 $[]2" = "-f core"; then
        shift 2
        set -- -f "$[]@"
    fi
    command rm "$[]@"
}
])
