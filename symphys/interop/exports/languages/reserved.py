"""The names that a function cannot have in each language."""

import builtins
import keyword
import re

# Each of these has a twin for every other floating-point type, such as floorf and floorf64.
_MATH = """
    acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi canonicalize cbrt ceil
    compoundn copysign cos cosh cospi drem erf erfc exp exp10 exp10m1 exp2 exp2m1 expm1 fabs fdim
    finite floor fma fmax fmaximum fmaxmag fmin fminimum fminmag fmod frexp fromfp fromfpx gamma
    getpayload hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llogb llrint llround log log10 log10p1
    log1p log2 log2p1 logb logp1 lrint lround modf nan nearbyint nextafter nextdown nexttoward
    nextup pow pow10 pown powr remainder remquo rint rootn round roundeven rsqrt scalb scalbln
    scalbn setpayload setpayloadsig signbit significand sin sincos sinh sinpi sqrt tan tanh tanpi
    tgamma totalorder totalordermag trunc ufromfp ufromfpx y0 y1 yn cabs cacos cacosh carg casin
    casinh catan catanh ccos ccosh cexp cimag clog clog10 conj cpow cproj creal csin csinh csqrt
    ctan ctanh
"""
_C_WORDS = """
    alignas alignof and and_eq asm bitand bitor bool break catch class co_await co_return co_yield
    compl concept const_cast consteval constexpr constinit continue decltype delete dynamic_cast
    else explicit export false float for friend if int mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    static_assert static_cast std template this thread_local throw true try typeid typename typeof
    typeof_unqual using virtual while xor xor_eq linux unix i386 complex imaginary

    fpclassify iscanonical iseqsig isfinite isgreater isgreaterequal isless islessequal
    islessgreater isnormal issignaling issubnormal isunordered iszero math_errhandling signgam lerp

    a64l abort abs aligned_alloc alloca assert at_quick_exit atexit atof atoi atol atoll bcmp bcopy
    bsearch bzero calloc canonicalize_file_name clearenv clock close dcgettext dgettext difftime div
    ecvt errno execl execle execlp execv execve execvp exit fclose fcvt fd_mask fd_set fflush ffs
    ffsimax ffsl ffsll fgets fopen fork fprintf fputc fputs fread free fscanf fwrite gcvt getchar
    getenv getloadavg getpt getsubopt gettext grantpt imaxabs index initstate isalnum isalpha
    isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit l64a
    labs ldiv llabs lldiv malloc mblen mbstowcs mbtowc memchr memcmp memcpy memmove mempcpy memset
    mkdtemp mktemp mktime offsetof on_exit open perror printf pselect ptsname putc putchar putenv
    puts qecvt qfcvt qgcvt qsort quick_exit raise rand random read realloc reallocarray realpath
    remove rename rewind rindex rpmatch scanf secure_getenv seed48 select setenv setstate signal
    snprintf sprintf srand srandom sscanf stderr stdin stdout stpcpy stpncpy strcasecmp strcat
    strchr strcmp strcpy strcspn strdup strfmon strftime strlen strncasecmp strncat strncmp strncpy
    strndup strnlen strpbrk strrchr strspn strstr system time timespec timeval toascii tolower
    toupper u_char u_int u_long u_short uint ulong unlockpt unsetenv ushort valloc vfprintf vfscanf
    vprintf vscanf vsnprintf vsprintf vsscanf wcstombs wctomb write

    BIG_ENDIAN BYTE_ORDER EDOM EOF ERANGE EXIT_FAILURE EXIT_SUCCESS INFINITY LITTLE_ENDIAN MAXFLOAT
    MB_CUR_MAX NAN NFDBITS NULL PDP_ENDIAN RAND_MAX WCONTINUED WEXITED WNOHANG WNOWAIT WSTOPPED
    WUNTRACED
"""
_C_FAMILIES = (
    rf"({'|'.join(_MATH.split())})(_mag)?(_num)?(f|l|[fd]\d+x?)?(_r)?",
    r"(f|d|f\d+x?)(add|sub|mul|div|fma|sqrt)(l|f\d+x?)?",
    r"M_(E|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT(2|1_2)|LN(2|10)|LOG(2|10)E)(f|l|f\d+x?)?",
    r"(FP|FD|MATH|HUGE)_[A-Z][A-Z0-9_]+|SNAN[A-Z0-9]*|W(IF[A-Z]+|EXITSTATUS|STOPSIG|TERMSIG)",
    r"(u_?)?(int|quad|char)(_least|_fast|max|ptr)?\d*_t|pthread_\w+|posix_\w+",
    r"(blkcnt|blksize|caddr|clock|clockid|comparison_fn|daddr|dev|div|double|float|fsblkcnt|fsfilcnt"
    r"|fsid|gid|id|ino|key|ldiv|lldiv|locale|loff|max_align|mode|nlink|nullptr|off|pid|ptrdiff"
    r"|register|sigset|size|ssize|suseconds|time|timer|uid|useconds|wchar)(64)?_t",
    r"([dejlmns]rand48|seed48|lcong48|q?[ef]cvt|s?random|rand|qsort|ptsname|(init|set)state)(_r)?",
    r"str(to|from)(d|f|l|ld|ll|q|ul|ull|uq|f\d+x?)(_l)?|mko?stemps?(64)?|arc4random\w*",
    r"hto[bl]e\d+|[bl]e\d+toh|isw[a-z]{5,6}|tow(lower|upper)|fe(get|set|clear|test|raise)[a-z]+",
)
# Fortran and MATLAB let a function hide one of their own, unless the exported code calls that one.
_FORTRAN = """
    all atanh dot_product ieee_arithmetic ieee_is_finite ieee_is_nan ieee_quiet_nan ieee_value int
    any count log_gamma maxloc maxval mod norm2 reshape sign transpose
"""
_MATLAB = """
    eye gammaln isequal mod nargin norm permute repmat reshape sum varargin
    NaN all any break catch classdef continue elseif else end_try_catch end_unwind_protect
    endarguments endclassdef endenumeration endevents endfor endfunction endif endmethods endparfor
    endproperties endspmd endswitch endwhile error find for global if isempty isfinite ismatrix
    isnan isreal log1p mat2str nargout numel ones otherwise parfor persistent return round sign spmd
    try until unwind_protect unwind_protect_cleanup while
"""
_RESERVED = {
    "c": "|".join([*_C_WORDS.split(), *_C_FAMILIES]),
    "fortran": f"(?i:{'|'.join(_FORTRAN.split())})",
    "python": "|".join([*keyword.kwlist, *vars(builtins)]),
    **dict.fromkeys(("matlab", "octave"), "|".join(_MATLAB.split())),
}


def unreserved(name: str, language: str) -> str:
    """Return a function's name, with an ending if the language or its library has taken it."""
    if not re.fullmatch(_RESERVED.get(language, ""), name):
        return name
    return f"{name}_model"
