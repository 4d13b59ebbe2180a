/* The size of an Intel GPU under the xe driver, which the mainline kernel tells only through an ioctl. */
#pragma once

/* `device` is its directory in sysfs. NAN if it has no memory of its own, or cannot be asked. For one thread only. */
double xe_capacity(int device, const char *address);
