#include <map>
#include <string>
#include <unistd.h>
#include <vector>

namespace video {
template <typename Key> struct Cache {
    std::map<Key, std::vector<std::string>> entries;

    __attribute__((noinline)) void remember(Key key) {
        entries[key].assign(100, std::string(1000, 'x')); // LEAK
    }
};
} // namespace video

int main() {
    video::Cache<long> cache;
    for (long step = 0;; step++) {
        cache.remember(step);
        usleep(10000);
    }
}
